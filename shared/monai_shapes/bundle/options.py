"""Refusing mistyped options and unusable values before any work starts."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import torch
from monai.bundle import ConfigParser

from ..errors import InputError
from .config import Config

Rule = tuple[Callable[[Any], bool], str]


# The standard ids that hold no option.
BUILT = ("imports", "data", "splits", "network")


def _whole(least: int) -> Rule:
    return lambda value: type(value) is int and value >= least, f"a whole number from {least}"


def _between(least: float, most: float) -> Rule:
    return lambda value: type(value) in (int, float) and least <= value <= most, f"from {least} to {most}"


def _one_of(*choices: str) -> Rule:
    return lambda value: value in choices, " or ".join(choices)


def _is_present(device: Any) -> bool:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError):
        return False
    return True


def _is_window(value: Any) -> bool:
    match value:
        case [int() | float() as low, int() | float() as high]:
            return low < high
    return value is None


SWITCH: Rule = (lambda value: isinstance(value, bool), "True or False")
# In the order of checking: those whose default needs the data come last.
RULES: dict[str, Rule] = {
    "folds": _whole(2),
    "split": _one_of("grouped", "random"),
    "seed": _whole(0),
    "split_seed": _whole(0),
    "device": (_is_present, "a device that this machine has, such as cpu or cuda:0"),
    "window": (_is_window, "[low, high]"),
    "conformal_prob": _between(0, 1),
    "conformal_alpha": _between(0, 0.9),
    "shape_loss": _one_of("none", "hbsn", "exact"),
    "shape_weight": _between(0, 1000),
    "batch_size": _whole(1),
    "lr": (lambda value: type(value) in (int, float) and value > 0, "a positive number"),
    "image_size": (
        lambda value: type(value) is int and value >= 64 and value % 32 == 0,
        "64, 96, 128, 160, …",
    ),
    **dict.fromkeys(("include_normal", "flip_averaging", "upload_pictures", "ensemble"), SWITCH),
    **dict.fromkeys(("largest_piece", "fill_holes", "save_probabilities", "save_contours"), SWITCH),
    **dict.fromkeys(("exact", "save_plots"), SWITCH),
    "epochs": _whole(1),
    "mirror": SWITCH,
    "max_rotation": _between(0, 180),
}


def refuse_unknown_options(config: Config) -> None:
    """MONAI accepts any new top-level id. One that nothing refers to can only be a slip."""
    known = Config.read(config.file).content
    referred_to = set(re.findall(r"@(\w+)", repr(config.content)))
    for name in sorted(config.content.keys() - known.keys() - referred_to):
        nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
        raise InputError(f"{config.file.name} has no option `{name}`. The nearest is `{nearest}`.")


def refuse_bad_values(parser: ConfigParser) -> None:
    rules = {"preset": _one_of(*parser.get("presets", {}))} | RULES
    for name, (holds, expected) in rules.items():
        if name in parser and not holds(value := parser.get_parsed_content(name)):
            raise InputError(f"`{name}` must be {expected}, not {value!r}.")


def chosen_folds(fold: Any, folds: int) -> list[int | str]:
    """The folds to train; "none" stands for one model on everything."""
    if fold == "all":
        return list(range(folds))
    if fold in ("none", None):
        return ["none"]
    if type(fold) is not int or not 0 <= fold < folds:
        raise InputError(f"`fold` must be all, none or a number from 0 to {folds - 1}, not {fold!r}.")
    return [fold]


def plain_values(parser: ConfigParser) -> dict[str, Any]:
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
