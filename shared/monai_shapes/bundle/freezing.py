"""Writing what training has settled into a bundle's configs, metadata and model card."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigParser

from ..data.plan import Plan
from ..files import read_json, write_json, write_text
from ..networks.timm_models import portable_encoder
from ..version import FORMAT_VERSION
from .config import Config
from .export import PACKAGE_NAME, naming_scripts

# The options of training that predicting must repeat.
FROZEN = ("structures", "mirror", "max_rotation", "flip_averaging")
CARD_DIVIDER = "\n---\n\n"


def freeze(bundle: Path, parser: ConfigParser) -> None:
    """Write a training's options, plan and network into `inference.yaml` and the metadata."""
    plan: Plan = parser.get_parsed_content("plan")
    values = {name: parser.get_parsed_content(name) for name in FROZEN}
    values |= {"channels": plan.channels, "image_size": plan.image_size, "window": plan.window}
    network = frozen_network(parser)
    values["network_def"] = network | ({"pretrained": False} if "pretrained" in network else {})
    if template := Config.read(bundle / "configs" / "inference.yaml").content.get("plan"):
        derived = ("channels", "window", *(["grid"] if len(set(plan.grid)) == 1 else []))
        values["plan"] = template | {
            name: value for name, value in asdict(plan).items() if name not in derived
        }
        values["plan"] |= {"grid": "$[@image_size] * 2"} if "grid" in derived else {}
    rewrite_config(bundle / "configs" / "inference.yaml", values)

    metadata = read_json(path := bundle / "configs" / "metadata.json")
    names = [f"channel {index}" for index in range(plan.channels)]
    names = (
        {1: ["grey"], 3: ["red", "green", "blue"]}.get(plan.channels, names)
        if plan.channel_files == 1 and not (plan.neighbours or plan.contrasts)
        else names
    )
    ports, shape = (
        metadata["network_data_format"],
        {"spatial_shape": plan.grid, "is_patch_data": bool(plan.scale)},
    )
    ports["inputs"]["image"] |= shape | {"num_channels": plan.channels, "channel_def": dict(enumerate(names))}
    # MONAI Label reads the label map's values from here.
    ports["outputs"]["pred"] |= shape | {
        "num_channels": len(values["structures"]),
        "channel_def": dict(enumerate(["background", *values["structures"]])),
    }
    write_json(path, metadata | {"format_version": FORMAT_VERSION}, ascii=True)


def describe(bundle: Path, sentence: str, *, details: str = "", **fields: Any) -> None:
    """Say in the metadata and atop the model card what the weights are, in place of what was said before."""
    metadata = read_json(path := bundle / "configs" / "metadata.json")
    write_json(path, metadata | {"description": sentence, "data_source": sentence} | fields, ascii=True)
    card = bundle / "docs" / "README.md"
    method = card.read_text(encoding="utf-8").rpartition(CARD_DIVIDER)[2] if card.is_file() else ""
    write_text(
        card,
        f"# Trained {metadata['name']}\n\n{sentence} For research only.\n{details}{CARD_DIVIDER}{method}",
    )


def frozen_network(parser: ConfigParser) -> dict[str, Any]:
    """`network_def` with every reference resolved, but for those that each config defines for itself."""
    network = dict(parser["network_def"])
    for key, raw in network.items():
        if isinstance(raw, str) and "@" in raw and key not in ("in_channels", "out_channels", "pretrained"):
            network[key] = parser.get_parsed_content(f"network_def#{key}")
    if "pretrained" in network:
        network["pretrained"] = "@pretrained"
    if "/" in str(network.get("encoder")):
        network["encoder"] = portable_encoder(network["encoder"])
    return with_full_names(network, parser)


def with_full_names(value: Any, parser: ConfigParser, key: str = "") -> Any:
    """MONAI finds no short name in a package called `scripts`."""
    if isinstance(value, dict):
        return {name: with_full_names(item, parser, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [with_full_names(item, parser) for item in value]
    module = parser.locator.get_component_module_name(value) if key.endswith("_target_") else None
    return f"{module}.{value}" if str(module).startswith(PACKAGE_NAME) else value


def rewrite_config(path: Path, values: dict[str, Any]) -> None:
    content = json.loads(json.dumps(Config.read(path).updated(values).content, default=str))
    write_text(path, naming_scripts(yaml.safe_dump(content, sort_keys=False, width=110)))
