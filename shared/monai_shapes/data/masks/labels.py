"""`labels`: the names of mask values, as nnU-Net and the Decathlon write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...errors import InputError
from .values import COLOUR, describe

BACKGROUND, IGNORE = "background", "ignore"
EXAMPLE = '{"background": 0, "liver": [1, 2], "tumour": 2, "ignore": 255}'

Labels = dict[str, tuple[int, ...]]
Declared = Mapping[str, tuple[int | range, ...]]


def structure_name(text: str) -> str:
    """A name that is safe as a folder and as a metric's key."""
    return re.sub(r"[^\w\-]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_-") or "structure"


def parse_labels(
    given: Mapping[Any, Any], classes: Labels | None = None, *, only_classes: bool = False
) -> Declared:
    """nnU-Net maps names to values, and the Decathlon values to names.

    `classes` holds the names and numbers by which an export knows its values.
    """
    pairs = [(str(key), value) for key, value in given.items()]
    if all(key.strip().isdecimal() and isinstance(name, str) for key, name in pairs):
        has_zero = classes is not None and classes.get("0")
        pairs = [(BACKGROUND if int(key) == 0 and not has_zero else name, key) for key, name in pairs]
    labels: dict[str, tuple[int | range, ...]] = {}
    try:
        for text, values in pairs:
            name, listed = structure_name(text), values if isinstance(values, list | tuple) else [values]
            if not listed:
                raise ValueError(f"{text} has no value")
            labels[name] = (
                *labels.get(name, ()),
                *(v for value in listed for v in _values(value, classes or {}, only_classes)),
            )
        if not labels.keys() - {BACKGROUND, IGNORE}:
            raise ValueError("there is no structure")
    except ValueError as error:
        known = f" The classes here are {', '.join(classes)}." if classes else ""
        raise InputError(f"labels must look like {EXAMPLE} ({error}).{known}") from error
    return dict(sorted(labels.items(), key=lambda item: [getattr(v, "start", v) for v in item[1]]))


def resolve(declared: Declared, found: Collection[int]) -> Labels:
    """With each range replaced by the values that the masks hold in it."""

    def held(value: int | range) -> list[int]:
        return (
            sorted(v for v in found if v in value) or [value.start] if isinstance(value, range) else [value]
        )

    return {name: tuple(v for value in values for v in held(value)) for name, values in declared.items()}


def spelled(values: Iterable[int]) -> Any:
    """As `labels` takes them."""
    items = [describe(value) if value >= COLOUR else value for value in sorted(values)]
    return items[0] if len(items) == 1 else items


def listed(values: Iterable[int]) -> str:
    names = [describe(value) for value in sorted(values)]
    return ", ".join(names if len(names) <= 8 else [*names[:6], "…", names[-1]])


def whole_number(value: Any) -> int:
    if not re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d\d?)?", str(value).strip()) or float(value) % 1:
        raise ValueError(f"has {value!r} where a whole number belongs")
    return int(float(value))


def colour_value(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOUR | red << 16 | green << 8 | blue


def _values(value: Any, classes: Labels, only_classes: bool) -> tuple[int | range, ...]:
    text = str(value).strip()
    if structure_name(text) in classes:
        return classes[structure_name(text)]
    if only_classes and text != "0":
        raise ValueError(f"{text} is not a class")
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return (colour_value(*bytes.fromhex(text[1:])),)
    if (ends := re.fullmatch(r"(\d+)-(\d*)", text)) and (
        values := range(int(ends[1]), int(ends[2] or 2**31) + 1)
    ):
        return (values,)
    return (whole_number(value),)
