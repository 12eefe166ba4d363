"""Asking what the data means, and the options that answer."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...errors import InputError
from ..layouts.names import writable

BACKGROUND_SLICES, UNLABELLED = "background", "unlabelled"  # what a stack's empty slices may be


class Question(InputError):  # noqa: N818
    """The data can be read in several ways. The message gives the option that chooses each."""


@dataclass(frozen=True)
class Answers:
    """What the user has said, by options or in `dataset.json`. None leaves it to the evidence."""

    labels: Mapping[str, Any] | None = None
    masks: str | None = None
    fill_outlines: bool | None = None
    group_by: str | None = None
    empty_slices: str | None = None
    first_frame: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Mapping | None):
            raise InputError(f'labels must look like {{"lesion": 1, "ignore": 255}}, not {self.labels!r}')
        if not isinstance(self.masks, str | None):
            raise InputError(f"masks must be a folder's name or a file name's ending, not {self.masks!r}")
        if not isinstance(self.fill_outlines, bool | None):
            raise InputError(f"fill_outlines must be True or False, not {self.fill_outlines!r}")
        if self.empty_slices not in (None, BACKGROUND_SLICES, UNLABELLED):
            raise InputError(f"empty_slices must be background or unlabelled, not {self.empty_slices!r}")
        if self.first_frame not in (None, 0, 1):
            raise InputError(f"first_frame must be 0 or 1, not {self.first_frame!r}")
        try:
            if self.group_by is not None and not re.compile(self.group_by).groups:
                raise re.error("it has no group in parentheses")
        except (re.error, TypeError) as error:
            raise InputError(
                f"group_by must be a regular expression such as '^(\\d+)_', not {self.group_by!r}: {error}"
            ) from error

    def over(self, weaker: "Answers") -> "Answers":
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return Answers(**{k: getattr(weaker, k) if v in (None, "", {}) else v for k, v in given.items()})


def question(doubt: str, answers: Mapping[str, str]) -> Question:
    """The error that asks. `answers` maps each option to what it says."""
    lines = (f"  {reading}:\n    {pasted}" for pasted, reading in answers.items())
    return Question(writable("\n".join([f"{doubt} Add one of these options:", *lines])))


def option(name: str, value: Any) -> str:
    """As it is typed in a shell."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, Mapping) else str(value)
    return f"--{name} {shlex.quote(text)}"


def some(names: Iterable[object], most: int = 3) -> str:
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
