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
    """The options' values, and then everything else in the config, by id."""
    options = plain_values(parser)
    rest = {name: raw for name, raw in config.content.items() if name not in options}
    for name in ("imports", "presets", "run"):
        rest.pop(name, None)
    settings = {name: value for name, value in (options | _flat(rest)).items() if name not in INCIDENTAL}
    if isinstance(settings.get("pretrained"), str):
        settings["pretrained"] = Path(settings["pretrained"]).name
    return json.loads(json.dumps(settings, default=str))


def repeating_command(config: Config, run_id: str) -> str:
    """For the whole run, from any directory."""
    overrides = {
        name: value for name, value in config.overrides().items() if name != "fold" or value == "none"
    }
    words = ["python", "-m", "monai.bundle", "run", run_id, "--config_file", str(config.file)]
    for name, value in overrides.items():
        words += [f"--{name}", str(value.absolute() if isinstance(value, Path) else value)]
    return shlex.join(words)


def _flat(content: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Leaves by id, but for those that only refer to another id."""
    flat = {}
    for key, value in content.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}#")
        elif not (isinstance(value, str) and value.startswith("@")):
            flat[f"{prefix}{key}"] = value
    return flat
