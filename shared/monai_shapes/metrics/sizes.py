"""One image's rows of measurements.csv and objects.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..geometry.measurements import MEASUREMENTS, measure_objects, whole_mask

Row = dict[str, Any]
OBJECT_COLUMNS = ("structure", "object", "unit", *MEASUREMENTS, "x", "y")


class Sizes:
    """The measurements of masks `(H, W)`, by structure: in mm if there is a `spacing`, and else in pixels."""

    def __init__(self, masks: Mapping[str, np.ndarray], spacing: Sequence[float] | None) -> None:
        self.unit = "mm" if spacing else "px"
        self.objects = {structure: measure_objects(mask, spacing) for structure, mask in masks.items()}

    def rows(self, **identity: Any) -> list[Row]:
        return [
            identity | {"structure": structure, "unit": self.unit} | whole_mask(objects)
            for structure, objects in self.objects.items()
        ]

    def object_rows(self, **identity: Any) -> list[Row]:
        """A structure's objects are numbered from 1, the largest first."""
        return [
            identity | {"structure": structure, "object": number, "unit": self.unit} | measured
            for structure, objects in self.objects.items()
            for number, measured in enumerate(objects, 1)
        ]

    def rows_beside(self, truth: "Sizes", **identity: Any) -> list[Row]:
        return [
            row | {f"true_{name}": true[name] for name in MEASUREMENTS}
            for row, true in zip(self.rows(**identity), truth.rows(), strict=True)
        ]
