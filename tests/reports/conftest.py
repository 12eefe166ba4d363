import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_shapes.files import write_json
from monai_shapes.metrics.measures import MEASURES
from monai_shapes.reports.summary import summarise
from monai_shapes.tables import write_table
from monai_shapes.version import FORMAT_VERSION


@pytest.fixture
def make_scores():
    """Rows of scores.csv for cases in groups of two, with Dice near `dice` and the rest following from it."""

    def make(*, cases=60, structures=("lesion",), dice=0.7, seed=0, folds=5):
        random = np.random.default_rng(seed)
        index = np.repeat(np.arange(cases), len(structures))
        overlap = np.round(1000 * np.clip(random.normal(dice, 0.05, len(index)), 0, 1)).astype(int)
        return pd.DataFrame(
            {
                "case": [f"case {number}" for number in index],
                "group": index // 2,
                "fold": index // 2 % folds,
                "structure": list(structures) * cases,
                **dict.fromkeys(MEASURES, overlap / 1000),
                **dict.fromkeys(["hd95", "hd95_grid", "mean_surface_distance"], (1000 - overlap) / 10),
                "signature_distance": random.uniform(0, 0.1, len(index)),
                **dict.fromkeys(["shape_fault", "in_mm", "missed", "false_alarm", "holes", "true_holes"], 0),
                **dict.fromkeys(["pieces", "true_pieces"], 1),
                **dict.fromkeys(["predicted_pixels", "true_pixels"], 1000),
                "overlap_pixels": overlap,
            }
        )

    return make


@pytest.fixture
def make_run(tmp_path):
    """A run folder for `scores`, of which only the folds `finished` are done. No folds: `fold: none`."""

    def make(
        name, scores, *, finished=range(5), trained=True, fingerprint="abc", minutes=2.0, notes=(), **settings
    ):
        folder = tmp_path / name
        cases = scores.drop_duplicates("case")
        write_table(cases[["case", "group", "fold"]].assign(image="image.png"), folder / "splits.csv")
        done = scores[scores["fold"].isin(finished)]
        folds = [str(fold) for fold in done["fold"].unique()] or ["none"]
        if len(done):
            write_table(done, folder / "scores.csv")
        for fold in folds:
            overlays = folder / f"fold_{fold}" / "overlays"
            overlays.mkdir(parents=True)
            for case in cases.loc[cases["fold"].astype(str) == fold, "case"][:9]:
                Image.new("RGB", (8, 6)).save(overlays / f"{case}.jpg")
            if trained:
                held_out = [np.nan, np.nan if fold == "none" else 0.7]
                history = pd.DataFrame(
                    {"epoch": [1, 2], "loss": [1.0, 0.5], "lr": 0.01, "val_dice": held_out}
                )
                write_table(history, overlays.with_name("history.csv"))
        data = {"name": "phantoms", "fingerprint": fingerprint, "cases": len(cases), "channels": 1}
        data |= {"structures": list(scores["structure"].unique()), "notes": notes, "duplicates": 0}
        summary = {
            "format_version": FORMAT_VERSION,
            "bundle": "conformal_unet",
            "command": "python -m monai.bundle run training",
            "settings": {"split": "grouped", "split_seed": 0, "folds": 5} | settings,
            "versions": {"monai": "1.6", "monai-shapes": "0.2"},
            "data": data,
            "minutes": dict.fromkeys(folds, minutes),
            "scores": summarise(done),
            "readouts": {},
        }
        write_json(folder / "summary.json", summary)
        return folder

    return make
