"""A bundle's `models/calibration.json`: what its training learned about when to doubt a mask."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from ...bundle.weights import weight_digest
from ...files import read_json, write_json
from .appearance import Familiarity
from .expected_dice import DiceModel

FILE = Path("models", "calibration.json")


@dataclass(frozen=True)
class Calibration:
    dice: Mapping[str, DiceModel] = field(default_factory=dict)  # by structure
    familiarity: Familiarity | None = None

    @classmethod
    def read(cls, bundle: Path) -> Self:
        """It is empty if the bundle has none, or if its weights have changed since."""
        if not (bundle / FILE).is_file() or (stored := read_json(bundle / FILE))["weights"] != _weights(
            bundle
        ):
            return cls()
        return cls(
            {structure: DiceModel(**model) for structure, model in stored["dice"].items()},
            stored["familiarity"] and Familiarity(**stored["familiarity"]),
        )

    def write(self, bundle: Path) -> None:
        write_json(bundle / FILE, {"weights": _weights(bundle)} | asdict(self))


def _weights(bundle: Path) -> str | None:
    return weight_digest([bundle / "models" / "model.pt"])
