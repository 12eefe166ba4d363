"""Training once on a caller's own datalist, and updating the bundle in place: MONAI Label's `/train`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..bundle.checks import refuse_mistakes
from ..bundle.config import Config, unrespelled
from ..bundle.freezing import FROZEN, describe, freeze
from ..bundle.options import TrainingOptions
from ..bundle.weights import copy_weights, previous_weights_file, record_seen_images, seen_images
from ..data.cache import IGNORED
from ..data.cases import LabelledData
from ..data.dataset import from_datalist
from ..data.masks.rules import UNNAMED, LabelMap
from ..errors import InputError
from ..networks.tensors import portable_weights, save_tensors
from ..prediction.predictor import Predictor
from ..training.batches import GridDataset
from ..training.fold import FoldTraining, without_validation
from ..training.recipe import settled, with_network_of, with_plan, with_preset
from .hidden import hidden_parts
from .served import ServedBundle

Datalist = Sequence[Mapping[str, Path]]  # each item has an `image` and a `label`


def is_in_place(config: Config) -> bool:
    """The stock app cannot set `in_place`. It gives itself away by a datalist of files."""
    choice = config.given("in_place")
    return choice if choice is not None else _datalist(config, "train") is not None


def train_in_place(config: Config) -> None:
    """The stock app starts a process for each GPU. A handful of labels would not fill more than the first."""
    if os.environ.get("RANK", "0") == "0":
        retrain(config, _datalist(config, "train") or [], _datalist(config, "validate") or [])


def retrain(config: Config, training: Datalist, validation: Datalist, numbering: Sequence[str] = ()) -> None:
    """The bundle changes only once training has succeeded, and keeps its previous weights.

    `numbering` names the labels' values from 1, where they are not just the bundle's structures.
    """
    refuse_mistakes(config, TrainingOptions)
    if not (config.bundle / "scripts").is_dir():
        raise InputError(
            f"Training on a datalist changes the bundle. Copy {config.bundle} with `monai-shapes export`."
        )
    if not training:
        raise InputError(
            "There is no labelled image to train on. Submit more labels, or set `val_split` to 0."
        )
    bundle = ServedBundle(config.bundle)
    config = _with_data(config, bundle, [*training, *validation], numbering or bundle.structures)
    data = config.content["data"]
    rows = {case.image.resolve(): row for row, case in enumerate(data.cases)}
    training_rows, validation_rows = (
        [rows[item["image"].resolve()] for item in part] for part in (training, validation)
    )
    values = {"train#dataset#data": training_rows, "validate#dataset#data": validation_rows}
    parser = (config if validation else without_validation(config)).updated(values).parser()
    if bundle.version and len(bundle.structures) > 1 and not parser.get_parsed_content("plan").exclusive:
        for part in ("train", "validate"):
            _restore_hidden_parts(parser.get_parsed_content(f"{part}#dataset"), bundle.predictor())
    with TemporaryDirectory() as scratch:
        FoldTraining(parser, Path(scratch), title="Training").run()

    if bundle.version:
        copy_weights(bundle.weights, previous_weights_file(bundle.folder))
    else:
        freeze(bundle.folder, parser)
    hashes = {data.cases[row].facts.content_hash for row in training_rows}
    record_seen_images(bundle.weights, seen_images([bundle.weights]) | hashes)
    sentence = f"Segments {', '.join(data.structures)}; last trained on {len(training)} images, unscored."
    describe(bundle.folder, sentence, eval_metrics={})
    save_tensors(portable_weights(parser.get_parsed_content("network_def")), bundle.weights)


def _with_data(config: Config, bundle: ServedBundle, items: Datalist, numbering: Sequence[str]) -> Config:
    """A trained bundle keeps its network and its plan. An untrained one takes them from the data."""
    served = Config.read(bundle.folder / "configs" / "inference.yaml")
    plan = served.build("preprocessing").transforms[0].plan
    channels = plan.image_channels if bundle.version else None
    empty_slices = config.given("empty_slices")
    data = from_datalist(items, numbering, window=plan.window, channels=channels, empty_slices=empty_slices)
    data = _only(bundle.structures, data)
    if not bundle.version:
        return settled(config.updated({"data": data, "window": plan.window}), {})
    fixed = {name: served.build(name) for name in FROZEN}
    config = with_preset(with_network_of(config, bundle.folder))
    start = {
        "pretrained": False,
        "init_from": bundle.folder,
        "data": replace(data, channels=plan.image_channels),
    }
    return with_plan(config.updated(fixed | start), plan)


def _only(structures: Sequence[str], data: LabelledData) -> LabelledData:
    """Other bundles' structures become background."""
    meaning = data.meanings[UNNAMED]
    assert isinstance(meaning, LabelMap)
    if not any(data.held(case).intersection(structures) for case in data.cases):
        raise InputError(f"No submitted label holds any {' or '.join(structures)}.")
    return replace(data, meanings={UNNAMED: LabelMap({name: meaning.labels[name] for name in structures})})


def _restore_hidden_parts(dataset: GridDataset, predictor: Predictor) -> None:
    """A label map has no overlaps. Taught as it is, it would erase a structure wherever another covers it.

    Merely ignoring those pixels lets them fade too, so those that the bundle marks stay marked.
    """
    views = dataset.views
    views.labels = np.memmap(views.paths[1], mode="c")  # The cache itself stays as it is.
    for row in dataset.data:
        for index in range(views.shapes[row][0]):
            image, labels = views.slice(row, index)
            if (labels == 1).sum(0).max() == 1:
                probabilities = predictor.votes([image])[0].probabilities
                hidden = hidden_parts(labels == 1, probabilities)
                labels[hidden] = np.where(probabilities[hidden] > 0.5, 1, IGNORED)


def _datalist(config: Config, part: str) -> Datalist | None:
    items = config.content[part]["dataset"]["data"]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    return [{key: Path(unrespelled(item[key])) for key in ("image", "label")} for item in items]
