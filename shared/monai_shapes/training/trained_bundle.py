"""The run's `bundle/`: the source bundle with this data's settings, weights and scores."""

import shutil
import time
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigParser

from ..bundle.config import Config
from ..bundle.export import PACKAGE_NAME, copy_without_weights, naming_scripts
from ..bundle.settings import INCIDENTAL
from ..bundle.weights import copy_weights
from ..files import atomic_folder, read_json, write_json, write_text
from ..reports.summary import ALL, MEAN, closing_table
from ..run_folder.run import Run

# The options of training that predicting must repeat.
FROZEN = ("channels", "structures", "image_size", "window", "mirror", "max_rotation", "flip_averaging")
CARD_DIVIDER = "\n---\n\n"


def write_trained_bundle(run: Run, summary: dict[str, Any], config: Config, parser: ConfigParser) -> None:
    """A bundle that holds these folds already is left alone: the user may have trained it further."""
    bundle, folds = run.folder / "bundle", run.finished_folds()
    metadata = bundle / "configs" / "metadata.json"
    if metadata.is_file() and read_json(metadata)["folds"] == folds:
        return
    with atomic_folder(bundle) as new:
        copy_without_weights(config.bundle, new)
        copy_weights(run.fold_folder(folds[0]) / "model.pt", new / "models" / "model.pt")
        if folds != ["none"]:
            for fold in folds:
                copy_weights(run.fold_folder(fold) / "model.pt", new / "models" / "folds" / f"fold_{fold}.pt")
        recipe = {name: value for name, value in config.overrides().items() if _travels(name, value)}
        rewrite_config(new / "configs" / "train.yaml", _with_full_names(recipe, parser))
        frozen = {name: parser.get_parsed_content(name) for name in FROZEN}
        window = parser.get_parsed_content("data").window
        freeze(new, frozen | {"window": window and list(window)}, frozen_network(parser))
        _describe_training(new, summary, folds)
        if (earlier := bundle / "models" / "previous").is_dir():  # Trained further in MONAI Label.
            shutil.copytree(earlier, new / "models" / "previous")
            copy_weights(bundle / "models" / "model.pt", previous_weights_file(new))


def freeze(bundle: Path, values: dict[str, Any], network: dict[str, Any] | None = None) -> None:
    """Write these options into `inference.yaml`, and the shapes that follow into the metadata."""
    if network:
        values = values | {
            "network_def": network | ({"pretrained": False} if "pretrained" in network else {})
        }
    frozen = rewrite_config(bundle / "configs" / "inference.yaml", values)
    metadata = read_json(path := bundle / "configs" / "metadata.json")
    size, structures = frozen["image_size"], frozen["structures"]
    colours = ["grey"] if frozen["channels"] == 1 else ["red", "green", "blue"]
    ports = metadata["network_data_format"]
    ports["inputs"]["image"] |= {"num_channels": len(colours), "channel_def": dict(enumerate(colours))}
    # MONAI Label reads the label map's values from here.
    ports["outputs"]["pred"] |= {
        "num_channels": len(structures),
        "channel_def": dict(enumerate(["background", *structures])),
    }
    ports["inputs"]["image"]["spatial_shape"] = ports["outputs"]["pred"]["spatial_shape"] = [size, size]
    write_json(path, metadata)


def describe(bundle: Path, sentence: str, *, details: str = "", **fields: Any) -> None:
    """Say in the metadata and atop the model card what the weights are, in place of what was said before."""
    metadata = read_json(path := bundle / "configs" / "metadata.json")
    write_json(path, metadata | {"description": sentence, "data_source": sentence} | fields)
    card = bundle / "docs" / "README.md"
    method = card.read_text(encoding="utf-8").rpartition(CARD_DIVIDER)[2] if card.is_file() else ""
    write_text(
        card,
        f"# Trained {metadata['name']}\n\n{sentence} For research only.\n{details}{CARD_DIVIDER}{method}",
    )


def previous_weights_file(bundle: Path) -> Path:
    folder = bundle / "models" / "previous"
    return folder / f"model_{len(list(folder.glob('*.pt'))) + 1}_{time.strftime('%Y%m%d_%H%M%S')}.pt"


def _describe_training(bundle: Path, summary: dict[str, Any], folds: list[int | str]) -> None:
    data, scores, versions = summary["data"], summary["scores"], summary["versions"]
    sentence = f"Segments {', '.join(data['structures'])}; trained on a set of {data['cases']} images."
    details = f"\n```\n{closing_table(scores)}\n```\n"
    if scores:
        details += (
            f"\nEach score is out of fold, with `{summary['settings']['split']}` folds. "
            f"`models/model.pt` is fold {folds[0]}'s network. Inference averages the networks in "
            "`models/folds/`; that average has no score of its own.\n"
        )
    overall = scores[MEAN][ALL] if scores else {}
    describe(
        bundle,
        sentence,
        details=details,
        folds=folds,
        eval_metrics={name: value for name, value in overall.items() if value is not None},
        monai_version=versions["monai"],
        pytorch_version=versions["torch"],
        numpy_version=versions["numpy"],
    )


def _travels(name: str, value: Any) -> bool:
    """Paths, and choices made for this data alone, stay behind."""
    return name not in (*INCIDENTAL, "mirror", "max_rotation", "pretrained") and "/" not in repr(value)


def frozen_network(parser: ConfigParser) -> dict[str, Any]:
    """`network_def` with every reference resolved, but for those that each config defines for itself."""
    network = dict(parser["network_def"])
    for key, raw in network.items():
        if isinstance(raw, str) and "@" in raw and key not in ("in_channels", "out_channels", "pretrained"):
            network[key] = parser.get_parsed_content(f"network_def#{key}")
    if "pretrained" in network:
        network["pretrained"] = "@pretrained"
    return _with_full_names(network, parser)


def _with_full_names(value: Any, parser: ConfigParser, key: str = "") -> Any:
    """MONAI finds no short name in a package called `scripts`."""
    if isinstance(value, dict):
        return {name: _with_full_names(item, parser, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_full_names(item, parser) for item in value]
    module = parser.locator.get_component_module_name(value) if key.endswith("_target_") else None
    return f"{module}.{value}" if str(module).startswith(PACKAGE_NAME) else value


def rewrite_config(path: Path, values: dict[str, Any]) -> dict[str, Any]:
    content = Config.read(path).updated(values).content
    write_text(path, naming_scripts(yaml.safe_dump(content, sort_keys=False)))
    return content
