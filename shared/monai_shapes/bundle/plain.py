"""Building a config's components without MONAI, whose import takes seconds, if they are all known ones."""

import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

PACKAGES = ("monai_shapes", "scripts")
REFERENCE = re.compile(r"@(\w+)")


class CustomConfigError(Exception):
    """Only MONAI can tell what the config means. The message names the part."""


class PlainParser:
    """Follows `@` references and `$` expressions as MONAI's parser does, with `known` for each `_target_`."""

    def __init__(self, content: Mapping[str, Any], known: Mapping[str, Callable[..., Any]]) -> None:
        self.content, self.known = content, known
        self.names = dict.fromkeys(PACKAGES, SimpleNamespace(**known)) | {"built": self.build}
        self.built: dict[str, Any] = {}

    def build(self, id: str) -> Any:
        if id not in self.built:
            try:
                self.built[id] = self._resolve(self.content[id])
            except (LookupError, NameError, AttributeError, TypeError, SyntaxError, RecursionError) as error:
                raise CustomConfigError(f"its config has a customised `{id}`") from error
        return self.built[id]

    def _resolve(self, value: Any) -> Any:
        match value:
            case {"_target_": str(target), **arguments}:
                package, _, name = target.partition(".")
                return self.known[name if package in PACKAGES else target](**self._resolve(arguments))
            case dict():
                return {key: self._resolve(item) for key, item in value.items()}
            case list():
                return [self._resolve(item) for item in value]
            case str() if value.startswith("$"):
                return eval(REFERENCE.sub(r"built('\1')", value[1:]).replace("#", "::"), dict(self.names))
            case str() if value.startswith("@"):
                return self.build(value[1:])
            case str() if value.startswith("%"):
                raise KeyError(value)
        return value
