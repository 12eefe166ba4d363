"""The config that MONAI is running, as data that can be changed and parsed again."""

import inspect
import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser, ConfigWorkflow

from ..errors import InputError
from ..files import read_json
from .export import PACKAGE
from .options import TEXT
from .values import as_meant, is_derived, unrespelled

OWN_SCRIPTS = re.compile(r"(?<![\w./])scripts(?=\.|$)")


class _Parser(ConfigParser):
    def resolve_macro_and_relative_ids(self) -> None:
        """MONAI respells every `#` as `::`, even in a user's text."""
        texts = {name: self[name] for name in TEXT if name in self and not is_derived(self[name])}
        super().resolve_macro_and_relative_ids()
        self.update(texts)


@dataclass(frozen=True)
class Config:
    """A bundle's config file with the user's overlays and overrides merged in."""

    content: dict[str, Any]
    file: Path
    # Shared by all copies, since finding MONAI's short names takes a search through every module.
    locator: ComponentLocator = field(default_factory=ComponentLocator)

    @classmethod
    def read(cls, file: Path) -> "Config":
        """What a self-contained bundle calls `scripts` becomes the code that is running now."""
        if not file.is_file():
            raise InputError(f"{file} is missing. Name the bundle's own config first in `--config_file`.")
        content = ConfigParser.load_config_file(file)
        has_our_code = (file.absolute().parents[1] / "scripts" / "version.py").is_file()
        parser = ConfigParser(_naming_this_package(content) if has_our_code else content)
        parser.resolve_macro_and_relative_ids()
        return cls(_as_meant(parser.get()), file.absolute())

    @classmethod
    def running(cls, name: str) -> "Config":
        """What `monai.bundle run` was given, on top of the bundle's `configs/<name>`."""
        workflow = _running_workflow()
        if workflow is None:
            raise InputError(f"Run {name} with `python -m monai.bundle run`, or with a ConfigWorkflow.")
        content = {key: value for key, value in workflow.parser.get().items() if key != ConfigParser.meta_key}
        return cls(_as_meant(content), workflow.config_root_path.resolve() / name)

    @property
    def name(self) -> str:
        return read_json(self.file.with_name("metadata.json"))["name"]

    @property
    def bundle(self) -> Path:
        return self.file.parents[1]

    def given(self, name: str) -> Any:
        """A top-level value, or None if the config derives it or lacks it."""
        return None if is_derived(value := self.content.get(name)) else value

    def with_options(self, options: dict[str, Any]) -> "Config":
        """A copy with a caller's options, by id."""
        try:
            return self.updated({name: as_meant(name, value) for name, value in options.items()})
        except (KeyError, ValueError, IndexError) as error:
            raise InputError(f"{self.file.name} has no such nested option: {error}") from error

    def updated(self, values: dict[str, Any]) -> "Config":
        """A copy with other values at these ids, which may be nested or hold finished objects."""
        parser = self.parser()
        parser.update(values)
        return replace(self, content=parser.get())

    def parser(self) -> ConfigParser:
        """A parser that has built nothing yet."""
        parser = _Parser(_copy_containers(self.content))
        parser.locator = self.locator
        return parser

    def build(self, id: str) -> Any:
        return self.parser().get_parsed_content(id)

    def overrides(self) -> dict[str, Any]:
        """What differs from the file, by id."""
        return _differences(Config.read(self.file).content, self.content)


def bundle_folder() -> Path:
    """The folder of the bundle that is running. MONAI's own default is the current directory."""
    workflow = _running_workflow()
    return workflow.config_root_path.resolve().parent if workflow else Path()


def _running_workflow() -> ConfigWorkflow | None:
    """MONAI gives a component no handle on its workflow, so look up the stack for it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _as_meant(content: dict[str, Any]) -> dict[str, Any]:
    return {
        name: as_meant(name, unrespelled(value) if name in TEXT else value) for name, value in content.items()
    }


def _naming_this_package(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _naming_this_package(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_naming_this_package(item) for item in value]
    is_code = isinstance(value, str) and (key == "_target_" or value.startswith("$"))
    return OWN_SCRIPTS.sub(PACKAGE, value) if is_code else value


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
