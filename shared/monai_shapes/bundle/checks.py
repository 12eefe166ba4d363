"""Refusing mistyped options and unusable values before any work starts."""

import inspect
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pydoc import locate
from typing import Any, NoReturn

import torch
from monai.bundle import ConfigComponent

from ..errors import InputError
from .config import Config
from .options import Options, check_values
from .values import is_derived


def refuse_mistakes(config: Config, model: type[Options], *, also: Iterable[str] = ()) -> None:
    """`also` names options that the file need not have."""
    known = dict.fromkeys(also) | Config.read(config.file).content
    _refuse_unknown_ids(config, config.content, known)
    literals = {name: value for name, value in config.content.items() if not is_derived(value)}
    check_values(model, literals)
    presets = [*(["auto"] if "plan" in known else []), *config.content.get("presets", {})]
    if presets and config.given("preset") not in (None, *presets):
        raise InputError(f"`preset` must be {' or '.join(presets)}, not {config.given('preset')!r}.")
    try:
        torch.empty(0, device=config.given("device"))
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f"`device` must be one of this machine's, such as cpu or cuda:0, not {config.given('device')!r}."
        ) from error


def _refuse_unknown_ids(config: Config, content: Any, known: Any, prefix: str = "") -> None:
    """MONAI accepts any new id. One that no component takes, and nothing refers to, can only be a slip."""
    if content == known or not isinstance(content, dict | list):
        return
    content, known = (dict(enumerate(each)) if isinstance(each, list) else each for each in (content, known))
    if "_target_" in content:
        accepted = _arguments(config, content)
    else:  # A dictionary that the file lacks, or a further preset, may have any keys.
        accepted = list(known) if isinstance(known, dict) and prefix != "presets#" else None
    for key, value in content.items():
        is_slip = accepted is not None and isinstance(key, str) and key not in accepted
        if is_slip and not _is_referred_to(config, key):
            _refuse(config, prefix, key, accepted or [])
        _refuse_unknown_ids(
            config, value, known.get(key) if isinstance(known, dict) else None, f"{prefix}{key}#"
        )


def _arguments(config: Config, component: dict[str, Any]) -> list[str] | None:
    """The names that its `_target_` takes, or None if it may take any."""
    item = ConfigComponent(component, locator=config.locator)
    name = item.resolve_module_name()
    if item.is_disabled() or not isinstance(name, str) or is_derived(name):
        return None
    if (target := locate(name)) is None:
        raise InputError(f"{config.file.name}: no class or function is named `{name}`.")
    parameters = inspect.signature(target).parameters.values()  # type: ignore[arg-type]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [*(parameter.name for parameter in parameters), *ConfigComponent.non_arg_keys]


def _is_referred_to(config: Config, key: str) -> bool:
    return bool(re.search(rf"(@|#|::|recipe\.get\(.){re.escape(key)}\b", repr(config.content)))


def _refuse(config: Config, prefix: str, key: str, accepted: Iterable[Any]) -> NoReturn:
    nearest = get_close_matches(key, [str(name) for name in accepted], n=1, cutoff=0)
    hint = f" The nearest is `{prefix}{nearest[0]}`." if nearest else ""
    raise InputError(f"{config.file.name} has no option `{prefix}{key}`.{hint}")
