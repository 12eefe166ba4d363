"""Settling what the user has left open: the preset, the network and the plan."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..bundle.config import Config
from ..bundle.export import find_bundle
from ..data.cache import Views
from ..data.plan import Plan, whole_image
from ..errors import InputError
from ..geometry.pieces import is_one_shape
from ..losses.dice_bce import whole_outlines
from ..networks.timm_models import holds_a_transformer, is_transformer
from ..run_folder.records import Record, given_options

# A run that has begun keeps these, whatever the defaults of a later release.
INHERITED = (
    *("preset", "encoder", "epochs", "batch_size", "lr", "val_interval", "flip_averaging"),
    *("mirror", "max_rotation", "conformal_prob", "conformal_alpha"),
)
LARGEST_FOUNDATION_GRID = 256  # A ViT's cost grows faster than the pixels.
FEWEST_SOLID, MOSTLY_SOLID, SHAPES_COUNTED = 0.05, 0.5, 300


def settled(config: Config, stored: Record) -> Config:
    """The config with its `data`, `preset` and `plan` filled in. A run that has begun keeps its own."""
    overridden = config.overrides().keys() | (given_options(stored) if stored else set())
    if source := config.given("init_from"):
        config = with_network_of(config, find_bundle(source))
    if stored:
        kept = (stored["settings"].keys() & INHERITED) - overridden
        config = config.updated({name: stored["settings"][name] for name in kept})
    is_auto = config.given("preset") == "auto"
    config = with_preset(config)
    config = config.updated({"data": config.build("data")})
    if stored and (config.given("image_size") or "image_size" not in overridden):
        data, plan = config.content["data"], Plan(**stored["plan"])
        kinds = {case.facts.kind for case in data.cases} if plan.window else ()
        return with_plan(config, replace(plan, kinds=plan.kinds or sorted(kinds)))
    plan = drawn_plan(config)
    is_free = is_auto and config.given("pretrained") is True and not config.given("encoder") and not source
    if is_free and config.given("preset") == "foundation" and not _suits_foundation(plan, config):
        plan = drawn_plan(config := config.updated({"preset": "compact"}))
    return with_plan(config, plan)


def drawn_plan(config: Config) -> Plan:
    if "plan" in config.content:
        return config.build("plan")
    data = config.content["data"]  # A user's copy of a config from before plans.
    return whole_image(config.build("image_size"), data.channels, data.window)


def with_plan(config: Config, plan: Plan) -> Config:
    return config.updated({"plan": plan, "image_size": config.given("image_size") or plan.image_size})


def with_preset(config: Config) -> Config:
    """In place of `auto`, the preset that the encoder or its weights imply, or else the bundle's first."""
    if config.given("preset") != "auto":
        return config
    presets, encoder, pretrained = (
        config.content["presets"],
        config.given("encoder"),
        config.given("pretrained"),
    )
    if "foundation" not in presets or (encoder is None and pretrained is True):
        return config.updated({"preset": next(iter(presets))})
    is_foundation = (
        is_transformer(encoder) if encoder else bool(pretrained) and holds_a_transformer(pretrained)
    )
    return config.updated({"preset": "foundation" if is_foundation else "compact"})


def with_network_of(config: Config, bundle: Path) -> Config:
    """Give the network the arguments of a trained bundle's, but for those that the user has set."""
    theirs = Config.read(bundle / "configs" / "inference.yaml").content["network_def"]
    ours, overridden = config.content["network_def"], config.overrides()
    if theirs["_target_"].rpartition(".")[2] != ours["_target_"].rpartition(".")[2]:
        return config
    values: dict[str, Any] = {"network_def#full_resolution": False} if "full_resolution" in ours else {}
    for name, value in theirs.items():
        is_own = name in ("_target_", "in_channels", "out_channels", "pretrained")
        if not is_own and overridden.keys().isdisjoint([name, f"network_def#{name}"]):
            values[name if ours.get(name) == f"@{name}" else f"network_def#{name}"] = value
    return config.updated(values)


def shape_notes(config: Config, *, may_refuse: bool) -> list[str]:
    """What a method that assumes one whole, solid object makes of this data."""
    has_loss = config.given("shape_loss") in ("hbsn", "exact") and config.given("shape_weight") != 0
    has_contour = config.given("variant") not in (None, "baseline", "dcm")
    if not (has_loss or has_contour):
        return []
    plan, views = config.content["plan"], Views(config.content["data"], config.content["plan"])
    rows = range(0, len(views.shapes), len(views.shapes) // SHAPES_COUNTED + 1)
    labels = (torch.tensor(views[row][1].view(np.int8))[None].float() for row in rows)
    pairs = (pair for label in labels for pair in zip(label[0], whole_outlines(label)[0], strict=True))
    share = float(
        np.mean([is_one_shape(whole.numpy()) for mask, whole in pairs if mask.max() > 0] or [False])
    )
    finding = f"{share:.0%} of the masks are one solid object"
    if has_loss and share < FEWEST_SOLID and may_refuse:
        raise InputError(
            f"The shape loss would do nothing: {finding}, and it skips the rest. Use `--shape_loss none`."
        )
    notes = [f"{finding}; the shape loss skips the rest."] if has_loss else []
    if has_contour and (share < MOSTLY_SOLID or plan.scale):
        notes.append(
            f"SPGNet's contour does not suit this data: {finding}, and it follows the largest component "
            f"{'of a tile ' if plan.scale else ''}alone. `--variant dcm` leaves it out."
        )
    return notes


def _suits_foundation(plan: Plan, config: Config) -> bool:
    """Whole objects in grey or colour. Thin and tiny ones need more pixels than a ViT affords."""
    is_cheap = plan.scale is None and (
        config.given("image_size") or np.prod(plan.grid) <= LARGEST_FOUNDATION_GRID**2
    )
    return bool(is_cheap) and not plan.fine and plan.channels in (1, 3) and plan.channel_files == 1
