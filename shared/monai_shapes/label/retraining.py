"""Training once on a caller's own datalist, and updating the bundle in place: MONAI Label's `/train`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..bundle.checks import refuse_mistakes
from ..bundle.config import Config, unrespelled
from ..bundle.freezing import FROZEN, describe, freeze
from ..bundle.options import TrainingOptions
from ..bundle.weights import copy_weights, previous_weights_file, record_seen_images, seen_images
from ..data.dataset import from_datalist
from ..errors import InputError
from ..networks.tensors import portable_weights, save_tensors
from ..training.fold import FoldTraining, without_validation
from ..training.recipe import settled, with_network_of, with_plan, with_preset


def is_in_place(config: Config) -> bool:
    """The stock app cannot set `in_place`. It gives itself away by a datalist of files."""
    choice = config.given("in_place")
    return choice if choice is not None else _datalist(config, "train") is not None


def train_in_place(config: Config) -> None:
    """The bundle changes only once training has succeeded, and keeps its previous weights."""
    refuse_mistakes(config, TrainingOptions)
    bundle = config.bundle
    if not (bundle / "scripts").is_dir():
        raise InputError(
            f"Training on a datalist changes the bundle. Use a copy of {bundle}: `monai-shapes export`."
        )
    model = bundle / "models" / "model.pt"
    served = Config.read(bundle / "configs" / "inference.yaml")
    fixed = {name: served.build(name) for name in FROZEN}
    training, validation = (_datalist(config, part) or [] for part in ("train", "validate"))
    if not training:
        raise InputError(
            "There is no labelled image to train on. Submit more labels, or set `val_split` to 0."
        )

    plan = served.build("preprocessing").transforms[0].plan
    channels = plan.channels if model.exists() else None
    data = from_datalist(training + validation, fixed["structures"], window=plan.window, channels=channels)
    if model.exists():
        config = with_preset(with_network_of(config, bundle)).updated({"pretrained": False})
        config = with_plan(config.updated({"data": replace(data, channels=plan.channels)}), plan)
    else:
        config = settled(config.updated({"data": data, "window": plan.window}), {})
    rows = {case.image.resolve(): row for row, case in enumerate(data.cases)}
    training_rows, validation_rows = (
        [rows[item["image"].resolve()] for item in part] for part in (training, validation)
    )
    values = fixed | {"train#dataset#data": training_rows, "validate#dataset#data": validation_rows}
    parser = (config if validation else without_validation(config)).updated(values).parser()
    with TemporaryDirectory() as scratch:
        FoldTraining(parser, Path(scratch), title="Training").run()

    if model.exists():
        copy_weights(model, previous_weights_file(bundle))
    else:
        freeze(bundle, parser)
    hashes = {data.cases[row].facts.content_hash for row in training_rows}
    record_seen_images(model, seen_images([model]) | hashes)
    sentence = f"Segments {', '.join(data.structures)}; last trained on {len(training)} images, unscored."
    describe(bundle, sentence, eval_metrics={})
    save_tensors(portable_weights(parser.get_parsed_content("network_def")), model)


def _datalist(config: Config, part: str) -> list[dict[str, Path]] | None:
    items = config.content[part]["dataset"]["data"]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    return [{key: Path(unrespelled(item[key])) for key in ("image", "label")} for item in items]
