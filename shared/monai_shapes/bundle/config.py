"""The config that MONAI is running, as data that can be changed and parsed again."""

import inspect
import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser, ConfigWorkflow

from ..errors import InputError

PATH_OPTIONS = ("bundle_root", "dataset_dir", "output_dir", "init_from")
EXPONENT = re.compile(r"[-+]?\d+\.?\d*e[-+]?\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Config:
    """A bundle's config file with the user's overlays and overrides merged in."""

    content: dict[str, Any]
    file: Path
    # Shared by all copies, since finding MONAI's short names takes a search through every module.
    locator: ComponentLocator = field(default_factory=ComponentLocator)

    @classmethod
    def read(cls, file: Path) -> "Config":
        if not file.is_file():
            raise InputError(f"{file} is missing. Name the bundle's own config first in `--config_file`.")
        parser = ConfigParser(ConfigParser.load_config_file(file))
        parser.resolve_macro_and_relative_ids()
        return cls(_as_meant(parser.get()), file)

    @classmethod
    def running(cls, name: str) -> "Config":
        """What `monai.bundle run` was given, on top of the bundle's `configs/<name>`."""
        workflow = _running_workflow()
        if workflow is None:
            raise InputError(f"Run {name} with `python -m monai.bundle run`, or with a ConfigWorkflow.")
        content = {
            key: as_path(value) if key in PATH_OPTIONS else _as_meant(value)
            for key, value in workflow.parser.get().items()
            if key != ConfigParser.meta_key
        }
        return cls(content, workflow.config_root_path.resolve() / name)

    @property
    def bundle(self) -> Path:
        return self.file.parents[1]

    def updated(self, values: dict[str, Any]) -> "Config":
        """A copy with other values at these ids, which may be nested or hold finished objects."""
        parser = self.parser()
        parser.update(values)
        return replace(self, content=parser.get())

    def parser(self) -> ConfigParser:
        """A parser that has built nothing yet."""
        parser = ConfigParser(_copy_containers(self.content))
        parser.locator = self.locator
        return parser

    def overrides(self) -> dict[str, Any]:
        """What differs from the file, by id."""
        return _differences(Config.read(self.file).content, self.content)


def bundle_folder() -> str:
    """The folder of the bundle that is running. MONAI's own default is the current directory."""
    workflow = _running_workflow()
    return str(workflow.config_root_path.resolve().parent) if workflow else "."


def as_path(value: Any) -> Any:
    """A path as it was typed: MONAI respells every `#` as `::`, and Fire reads `2024` as a number."""
    if value is None or str(value).startswith(("$", "@")):
        return value
    return Path(str(value).replace("::", "#")).expanduser()


def _running_workflow() -> ConfigWorkflow | None:
    """MONAI gives a component no handle on its workflow, so look up the stack for it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _as_meant(value: Any) -> Any:
    """`--x false` and YAML's `1e-3` arrive as strings."""
    match value:
        case dict():
            return {key: _as_meant(item) for key, item in value.items()}
        case list() | tuple():
            return [_as_meant(item) for item in value]
        case "true" | "false" | "null":
            return {"true": True, "false": False, "null": None}[value]
        case str() if EXPONENT.fullmatch(value):
            return float(value)
    return value


def _copy_containers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return [_copy_containers(item) for item in value] if isinstance(value, list) else value


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    changed: dict[str, Any] = {}
    for key, value in new.items():
        before = old.get(key)
        if isinstance(value, dict) and isinstance(before, dict) and before.keys() <= value.keys():
            changed |= _differences(before, value, f"{prefix}{key}#")
        elif key not in old or value != before:
            changed[f"{prefix}{key}"] = deepcopy(value)
    return changed
