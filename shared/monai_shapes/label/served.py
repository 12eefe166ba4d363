"""A bundle as the server holds it: training replaces its weights at any time."""

from pathlib import Path
from threading import Lock

from ..bundle.config import Config
from ..errors import InputError, unwrapped
from ..prediction.configured import configured_evaluator
from ..prediction.predictor import Predictor


class ServedBundle:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.folder, self.name, self.weights = folder, folder.name, folder / "models" / "model.pt"
        self.structures: list[str] = self._config().content.get("structures", [])
        if not self.structures:
            raise InputError(f"{folder} does not segment images.")
        self._options = {"ensemble": False} | ({"device": device} if device else {})
        self._loaded: tuple[int, Predictor] | None = None
        self._lock = Lock()

    @property
    def version(self) -> int:
        """When the weights last changed, or 0 if there are none."""
        return self.weights.stat().st_ctime_ns if self.weights.is_file() else 0

    def predictor(self) -> Predictor:
        """With `model.pt` as it is now."""
        with self._lock, unwrapped():
            if not (version := self.version):
                raise InputError(f"{self.name} has not been trained yet. Submit some labels, and train it.")
            if self._loaded is None or self._loaded[0] != version:
                config = self._config().updated(self._options)
                self._loaded = version, configured_evaluator(config).predictor()
            return self._loaded[1]

    def _config(self) -> Config:
        return Config.read(self.folder / "configs" / "inference.yaml")
