"""What defines a run, and the command that repeats it."""

import json
import shlex
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from .config import PATH_OPTIONS, Config
from .options import plain_values

# These may change between the jobs of one run.
INCIDENTAL = (*PATH_OPTIONS, "fold", "device", "upload_pictures")


def run_settings(config: Config, parser: ConfigParser) -> dict[str, Any]:
    """By id: the options' values, the components' literal arguments, and whatever the user overrode."""
    components = {name: raw for name, raw in config.content.items() if isinstance(raw, dict)}
    components.pop("presets", None)
    settings = config.overrides() | _literals(components) | plain_values(parser)
    if isinstance(settings.get("pretrained"), str):
        settings["pretrained"] = Path(settings["pretrained"]).name
    lasting = {name: value for name, value in settings.items() if name not in INCIDENTAL}
    return json.loads(json.dumps(lasting, default=str))


def repeating_command(config: Config, run_id: str) -> str:
    """For the whole run, from any directory."""
    words = ["python", "-m", "monai.bundle", "run", run_id, "--config_file", str(config.file)]
    for name, value in config.overrides().items():
        if name != "fold" or value == "none":
            words += [f"--{name}", str(value.absolute() if isinstance(value, Path) else value)]
    return shlex.join(words)


def _literals(content: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in content.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flat |= _literals(value, f"{prefix}{key}#")
        elif not str(value).startswith(("@", "$")):
            flat[f"{prefix}{key}"] = value
    return flat
