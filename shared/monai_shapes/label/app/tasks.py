"""The app's models and trainers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.others.generic import device_list, name_to_device

from ...bundle.config import Config
from ...data.layouts.monai_label import monai_label
from ...data.masks.labels import structure_name
from ...data.masks.rules import UNNAMED
from ...errors import InputError, unwrapped
from ..images import StudyImage, open_image
from ..outlines import outlines_of
from ..prompts.prompt import Prompt
from ..prompts.prompter import Prompter
from ..prompts.sam import DEFAULT_SAM, Sam, sam_folder
from ..retraining import retrain
from ..served import ServedBundle
from .folder import StudiesFolder

Answer = tuple[str | None, dict[str, Any]]  # a file, and what goes with it as JSON
OUTLINE_COLOUR = (255, 200, 0)
TRAINING_OPTIONS = (
    "preset",
    "encoder",
    "pretrained",
    "image_size",
    "batch_size",
    "lr",
    "seed",
    "empty_slices",
)


class Segmentation(InferTask):
    def __init__(self, bundle: ServedBundle) -> None:
        labels = {name: value for value, name in enumerate(bundle.structures, 1)}
        super().__init__(InferType.SEGMENTATION, labels, 2, f"Segments {', '.join(labels)}")
        self.bundle = bundle

    def is_valid(self) -> bool:
        return bool(self.bundle.version)

    def get_path(self, validate: bool = True) -> str | None:
        return str(self.bundle.weights) if self.is_valid() or not validate else None

    def __call__(self, request: Mapping[str, Any]) -> Answer:
        image = open_image(Path(request["image"]))
        return _answer(request, image, image.label_map(self.bundle.predictor()), self.labels)


class Prompts(InferTask):
    def __init__(self, bundles: Sequence[ServedBundle], structures: Sequence[str], sam: str | None) -> None:
        super().__init__(InferType.DEEPGROW, list(structures), 2, "A mask from a box and clicks, by SAM 2.1")
        self.bundles, self.sam = bundles, sam
        self._prompter: Prompter | None = None
        self._lock = Lock()

    def is_valid(self) -> bool:
        return True

    def info(self) -> dict[str, Any]:
        return super().info() | {"nuclick": True}  # QuPath sends clicks to such a model.

    def prompter(self) -> Prompter:
        """Weights are fetched only if the user has named them. Failing, it tries again at the next prompt."""
        with self._lock:
            if self._prompter is None:
                try:
                    self._prompter = Prompter(
                        Sam(sam_folder(self.sam or DEFAULT_SAM, download=bool(self.sam)))
                    )
                except InputError as error:
                    self.description = f"Prompts do not work. {error}"
                    raise InputError(self.description) from error
            return self._prompter

    def prepare(self, path: Path, index: int | None = None) -> None:
        """Do the slow part of a prompt on this slice, or else on the middle one."""
        if self._prompter is None:
            return
        count = (image := open_image(path)).shape[0]
        if (index := count // 2 if index is None else index) in range(count):
            self._prompter.embedding(image, index)
            self._opinions(image, index)

    def __call__(self, request: Mapping[str, Any]) -> Answer:
        image, label = open_image(Path(request["image"])), str(request.get("label") or "")
        prompt = Prompt.of_request(request, image.shape)
        opinions = self._opinions(image, prompt.slice)
        meant = [opinions[name] for name in opinions if not label or name == structure_name(label)]
        labels = np.zeros(image.shape, np.uint8)
        labels[prompt.slice] = self.prompter().mask(image, prompt, meant)
        file, about = _answer(request, image, labels, {label or self.labels[0]: 1})
        return file, about | {"slice": prompt.slice}

    def _opinions(self, image: StudyImage, index: int) -> dict[str, np.ndarray]:
        """Of each structure, by the bundle that was trained last."""
        prompter = self.prompter()
        found: dict[str, np.ndarray] = {}
        for bundle in sorted(self.bundles, key=lambda bundle: -bundle.version):
            if not found.keys() >= set(bundle.structures):
                with suppress(InputError):  # It is untrained, or made for another kind of image.
                    version = bundle.name, bundle.version
                    found = prompter.opinion(image, index, bundle.predictor(), version) | found
        return found


class Training(TrainTask):
    """On one device, however many there are: a handful of labels would not fill more."""

    def __init__(self, bundle: ServedBundle) -> None:
        super().__init__(f"Learns {', '.join(bundle.structures)} from the submitted labels")
        self.bundle = bundle

    def config(self) -> dict[str, Any]:
        return {"device": device_list(), "max_epochs": 0, "val_split": 0.0}

    def __call__(self, request: Mapping[str, Any], studies: StudiesFolder) -> dict[str, Any]:
        listing = monai_label(studies.folder)
        assert listing
        if listing.problems:
            raise InputError("\n".join(listing.problems))
        items: list[Any] = [{"image": e.image, "label": e.masks[UNNAMED][0]} for e in listing.entries]
        kept = len(items) - int(len(items) * max(float(request.get("val_split", 0)), 0))
        options = {name: request[name] for name in TRAINING_OPTIONS if name in request}
        options["device"] = name_to_device(request.get("device"))
        if epochs := request.get("max_epochs"):
            options["epochs"] = epochs
        with unwrapped():
            config = Config.read(self.bundle.folder / "configs" / "train.yaml").with_options(options)
            retrain(config, items[:kept], items[kept:], studies.structures)
        return {}


def _answer(
    request: Mapping[str, Any], image: StudyImage, labels: np.ndarray, values: Mapping[str, int]
) -> Answer:
    if request.get("output") not in ("asap", "dsa", "json"):
        suffix, compress = request.get("result_extension"), bool(request.get("result_compress"))
        file = image.write(labels, suffix, names=values, compress=compress)
        return str(file), {"label_names": values}
    if len(labels) > 1:
        raise InputError("Outlines are for 2D images, and this is a volume.")
    (left, top), (width, height) = request.get("location") or (0, 0), request.get("size") or (0, 0)
    region = np.s_[max(top, 0) : top + height, max(left, 0) : left + width] if width and height else np.s_[:]
    shown = np.zeros_like(labels[0])
    shown[region] = labels[0][region]
    annotation = {"elements": outlines_of(shown, values), "labels": dict.fromkeys(values, OUTLINE_COLOUR)}
    return None, {"annotations": [{"annotation": annotation}]}
