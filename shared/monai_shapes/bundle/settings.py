"""What defines a run, and the command that repeats it."""

import json
import shlex
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from .config import Config
from .options import INCIDENTAL

# The standard ids that hold no option.
BUILT = ("imports", "data", "splits", "network", "plan", "presets")


def run_settings(config: Config, parser: ConfigParser) -> dict[str, Any]:
    """By id: the options' values, the components' literal arguments, and whatever the user overrode."""
    components = {
        name: raw for name, raw in config.content.items() if isinstance(raw, dict) and name not in BUILT
    }
    components.pop("labels", None)
    settings = config.overrides() | _literals(components) | _plain_values(parser)
    if isinstance(settings.get("pretrained"), str):
        settings["pretrained"] = Path(settings["pretrained"]).name
    lasting = {name: value for name, value in settings.items() if name not in INCIDENTAL}
    return json.loads(json.dumps(lasting, default=str))


def repeating_command(config: Config, run_id: str) -> str:
    """For the whole run, from any directory."""
    words = ["python", "-m", "monai.bundle", "run", run_id, "--config_file", str(config.file)]
    for name, value in config.overrides().items():
        if name not in ("fold", "in_place", "bundle_root") or value == "none":
            words += [f"--{name}", str(value.absolute() if isinstance(value, Path) else value)]
    return shlex.join(words)


def _plain_values(parser: ConfigParser) -> dict[str, Any]:
    """Every top-level option that comes to a number, a word or a list of them."""
    names = [
        name
        for name, raw in parser.get().items()
        if not isinstance(raw, dict) and raw not in ("@run", parser["run"]) and name not in BUILT
    ]
    return {name: value for name in names if _is_plain(value := parser.get_parsed_content(name))}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)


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
