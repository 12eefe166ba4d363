"""Building a timm model from its name here or on the model hub, with errors that say what is wrong."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
from timm.models import load_model_config_from_hf, load_state_dict, model_entrypoint, split_model_name_tag

from ..errors import InputError

# A name, or what `portable_encoder` makes of one: {"name": an architecture, and its arguments}.
EncoderName = str | Mapping[str, Any]
PLAIN_TRANSFORMERS = ("vision_transformer", "deit")
SWINS = ("swin_transformer", "swin_transformer_v2")


def portable_encoder(encoder: EncoderName) -> EncoderName:
    """The same architecture, named so that building it needs no hub."""
    name, options = _name_and_options(encoder)
    if not name.startswith("hf-hub:"):
        return encoder
    try:
        _, architecture, options = load_model_config_from_hf(name.removeprefix("hf-hub:"))
    except Exception as error:
        raise InputError(f"No timm model {encoder} came from the hub ({type(error).__name__}).") from error
    return {"name": architecture, **options} if options else architecture


def family(encoder: EncoderName) -> str:
    """The module of timm that defines it."""
    name, _ = _name_and_options(portable_encoder(encoder))
    if not timm.is_model(name):
        raise InputError(f"timm has no encoder named {name!r}.")
    return model_entrypoint(split_model_name_tag(name)[0]).__module__.rpartition(".")[2]


def is_transformer(encoder: EncoderName) -> bool:
    return family(encoder) in (*PLAIN_TRANSFORMERS, *SWINS)


def holds_a_transformer(weights: str) -> bool:
    _require_file(weights)
    try:
        return any(name.endswith("attn.qkv.weight") for name in load_state_dict(weights))
    except Exception as error:
        raise InputError(f"{weights} is damaged, or is not a file of plain weights.") from error


def timm_model(encoder: EncoderName, *, pretrained: bool | str, **timm_options: Any) -> Any:
    """`pretrained` is True for the hub's weights, a local file of them, or False."""
    name, options = _name_and_options(encoder if pretrained is True else portable_encoder(encoder))
    options |= timm_options
    if isinstance(pretrained, str):
        _require_file(pretrained)
        options["pretrained_cfg_overlay"] = {"file": pretrained}
    builder = logging.getLogger("timm.models._builder")
    builder.addFilter(_is_not_about_the_head)
    try:
        return timm.create_model(name, pretrained=bool(pretrained), **options)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        if not pretrained:
            raise InputError(f"timm's {name} cannot serve as this network's encoder ({cause}).") from error
        timm_model(encoder, pretrained=False, **timm_options)  # Raises if the weights are not to blame.
        if isinstance(pretrained, str):
            raise InputError(f"{pretrained} does not fit {name} ({cause}). Name its `encoder`.") from error
        raise InputError(
            f"The pretrained weights of {name} could not be loaded ({type(error).__name__}). "
            "Offline, pass `--pretrained FILE` with a copy of them, or `--pretrained False`."
        ) from error
    finally:
        builder.removeFilter(_is_not_about_the_head)


def _is_not_about_the_head(record: logging.LogRecord) -> bool:
    """An encoder has no classifier, so its weights are always left over."""
    return not record.getMessage().startswith("Unexpected keys")


def _name_and_options(encoder: EncoderName) -> tuple[str, dict[str, Any]]:
    options = {"name": encoder} if isinstance(encoder, str) else dict(encoder)
    name = options.pop("name").removeprefix("hf-hub:").removeprefix("hf_hub:")
    if timm.is_model(own := name.removeprefix("timm/")):
        return own, options
    return (f"hf-hub:{name}" if "/" in name else name), options


def _require_file(weights: str) -> None:
    if not Path(weights).is_file():
        raise InputError(f"{weights}: no such file. `pretrained` is True, False or a weights file.")
