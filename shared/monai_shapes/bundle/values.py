"""From what was typed, on a command line or in YAML, to what was meant."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from .options import PATHS, TEXT

EXPONENT = re.compile(r"[-+]?\d+\.?\d*e[-+]?\d+", re.IGNORECASE)
WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
NAMES = ("structures", "labels")  # They hold the user's own words, such as `null` and `1e3`.


def is_derived(value: Any) -> bool:
    """Whether a config's value is an expression or a reference."""
    return isinstance(value, str) and value.startswith(("$", "@"))


def unrespelled(value: Any) -> Any:
    """Text that has been through MONAI's parser, with its `#` back."""
    return value.replace("::", "#") if isinstance(value, str) and not is_derived(value) else value


def as_meant(name: str, value: Any) -> Any:
    """`--x false` and YAML's `1e-3` arrive as strings, and a path may be any object."""
    if value is None or name in NAMES or is_derived(value):
        return value
    if name in PATHS:
        return Path(str(value)).expanduser()
    if name == "pretrained" and not isinstance(value := WORDS.get(str(value), value), bool | None):
        return str(Path(str(value)).expanduser().absolute())
    return str(value) if name in TEXT - {"pretrained"} else _plain(value)


def typed_options(words: Sequence[str]) -> dict[str, str]:
    """The text of each `--name value` and `--name=value`. A name alone means True."""
    options = {}
    for word, following in pairwise([*words, "--"]):
        if word.startswith("--"):
            name, joined, text = word[2:].partition("=")
            options[name.replace("-", "_")] = (
                text if joined else "True" if following.startswith("--") else following
            )
    return options


def parse_text(name: str, text: str) -> Any:
    """A command line's word as a value. Text options stay exactly as they are."""
    if name in TEXT:
        is_quoted = re.fullmatch(
            r"'[^']*'|\"[^\"]*\"", text
        )  # As Fire asks, for text that it would evaluate.
        return None if text in ("None", "null") else text[1:-1] if is_quoted else text
    for read in (ast.literal_eval, yaml.safe_load) if text.startswith(("[", "{")) else (ast.literal_eval,):
        with suppress(ValueError, SyntaxError, yaml.YAMLError):
            return read(text)
    return text


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case "true" | "false" | "null":
            return WORDS[value]
        case str() if EXPONENT.fullmatch(value):
            return float(value)
    return value
