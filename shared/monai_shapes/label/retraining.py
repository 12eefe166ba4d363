"""Training once on a caller's own datalist, and updating the bundle in place: MONAI Label's `/train`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..bundle.config import Config, as_path
from ..bundle.weights import copy_weights, portable_weights, record_seen_images, save_tensors, seen_images
from ..data.dataset import from_datalist
from ..errors import InputError
from ..training.fold import FoldTraining, without_validation
from ..training.trained_bundle import FROZEN, describe, freeze, previous_weights_file


def train_in_place(config: Config) -> None:
    """The bundle changes only once training has succeeded, and keeps its previous weights."""
    bundle = config.bundle
    if not (bundle / "scripts").is_dir():
        raise InputError(
            f"Training on a datalist changes the bundle. Use a copy of {bundle}: `monai-shapes export`."
        )
    model = bundle / "models" / "model.pt"
    served = Config.read(bundle / "configs" / "inference.yaml").parser()
    fixed = {name: served.get_parsed_content(name) for name in FROZEN}
    training, validation = (_datalist(config, part) for part in ("train", "validate"))
    if not training:
        raise InputError(
            "There is no labelled image to train on. Submit more labels, or set `val_split` to 0."
        )

    data = from_datalist(training + validation, fixed["structures"], window=fixed["window"])
    if model.exists():
        data = replace(data, channels=fixed["channels"], window=fixed["window"])
        config = config.updated({"pretrained": False})
    else:
        fixed |= {"channels": data.channels, "window": data.window and list(data.window)}
    rows = {case.image.resolve(): row for row, case in enumerate(data.cases)}
    training_rows, validation_rows = (
        [rows[item["image"].resolve()] for item in part] for part in (training, validation)
    )
    values = fixed | {
        "data": data,
        "train#dataset#data": training_rows,
        "validate#dataset#data": validation_rows,
    }
    parser = (config if validation else without_validation(config)).updated(values).parser()
    with TemporaryDirectory() as scratch:
        FoldTraining(parser, Path(scratch), title="Training").run()

    if model.exists():
        copy_weights(model, previous_weights_file(bundle))
    record_seen_images(model, seen_images([model]) | {data.cases[row].pixel_hash for row in training_rows})
    freeze(bundle, fixed)
    sentence = f"Segments {', '.join(data.structures)}; last trained on {len(training)} images, unscored."
    describe(bundle, sentence, eval_metrics={})
    save_tensors(portable_weights(parser.get_parsed_content("network_def")), model)


def _datalist(config: Config, part: str) -> list[dict[str, Path]]:
    items = config.content[part]["dataset"]["data"]
    return (
        [{key: as_path(item[key]) for key in ("image", "label")} for item in items]
        if isinstance(items, list)
        else []
    )
