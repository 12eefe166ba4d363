"""The run's `bundle/`: the source bundle with this data's settings, weights and scores."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from monai.bundle import ConfigParser

from ..bundle.config import Config
from ..bundle.export import copy_without_weights
from ..bundle.freezing import describe, freeze, rewrite_config, with_full_names
from ..bundle.options import INCIDENTAL, PRIVATE
from ..bundle.weights import copy_weights
from ..data.cache import Views
from ..files import read_json
from ..prediction.trust.appearance import Familiarity, appearance_of
from ..prediction.trust.calibration import Calibration
from ..prediction.trust.expected_dice import DiceModel
from ..reports.summary import ALL, MEAN, closing_table
from ..run_folder.bundle_folder import replacing_bundle
from ..run_folder.run import CONFIDENCE_TABLE, Run

FOR_THIS_DATA = ("mirror", "max_rotation", "labels", "fill_outlines", "empty_slices", "first_frame")


def write_trained_bundle(run: Run, summary: dict[str, Any], given: Config, parser: ConfigParser) -> None:
    """A bundle that holds these folds already is left alone: the user may have trained it further."""
    bundle, folds = run.folder / "bundle", run.finished_folds()
    metadata = bundle / "configs" / "metadata.json"
    if metadata.is_file() and read_json(metadata).get("folds") == folds:
        return
    with replacing_bundle(bundle) as new:
        copy_without_weights(given.bundle, new)
        copy_weights(run.fold_folder(folds[0]) / "model.pt", new / "models" / "model.pt")
        if folds != ["none"]:
            for fold in folds:
                copy_weights(run.fold_folder(fold) / "model.pt", new / "models" / "folds" / f"fold_{fold}.pt")
        recipe = {name: value for name, value in given.overrides().items() if _travels(name, value)}
        rewrite_config(new / "configs" / "train.yaml", with_full_names(recipe, parser))
        freeze(new, parser)
        _calibration(run, Views(*map(parser.get_parsed_content, ("data", "plan")))).write(new)
        _describe_training(new, summary, folds)


def _calibration(run: Run, views: Views) -> Calibration:
    held_out = run.joined(CONFIDENCE_TABLE)
    by_structure = held_out.groupby("structure") if len(held_out) else ()
    appearances = np.array([appearance_of(views[row][0]) for row in range(len(views.shapes))])
    return Calibration(
        {structure: DiceModel.fit(rows) for structure, rows in by_structure},
        Familiarity.fit(appearances, run.splits["group"].to_numpy()),
    )


def _describe_training(bundle: Path, summary: dict[str, Any], folds: list[int | str]) -> None:
    data, scores, versions = summary["data"], summary["scores"], summary["versions"]
    sentence = f"Segments {', '.join(data['structures'])}; trained on a set of {data['cases']} images."
    details = f"\n```\n{closing_table(scores)}\n```\n"
    if scores:
        details += (
            f"\nEach score is out of fold, with `{summary['settings']['split']}` folds. "
            f"`models/model.pt` is fold {folds[0]}'s network. Inference averages the networks in "
            "`models/folds/`; that average has no score of its own.\n"
        )
    overall = scores[MEAN][ALL] if scores else {}
    describe(
        bundle,
        sentence,
        details=details,
        folds=folds,
        eval_metrics={name: value for name, value in overall.items() if value is not None},
        monai_version=versions["monai"],
        pytorch_version=versions["torch"],
        numpy_version=versions["numpy"],
    )


def _travels(name: str, value: Any) -> bool:
    """Paths, and choices made for this data alone, stay behind."""
    return name not in (*INCIDENTAL, *PRIVATE, *FOR_THIS_DATA) and not _names_a_path(value)


def _names_a_path(value: Any) -> bool:
    """A slash is no proof: a name on the hub has one too."""
    words = re.findall(r"[^'\"]*[/\\][^'\"]*", repr(value))
    return any(re.match(r"[/~.]|\w:", word) or os.path.exists(word) for word in words)  # noqa: PTH110
