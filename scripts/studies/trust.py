"""Measure how far a trained model knows its own mistakes. See docs/review.md."""

from collections.abc import Iterable
from pathlib import Path

import fire
import numpy as np
import pandas as pd

import monai_shapes
from monai_shapes.data.cases import LabelledData
from monai_shapes.data.dataset import find_images
from monai_shapes.data.formats.reading import read_scan
from monai_shapes.prediction.trust.appearance import Familiarity, appearance_of
from monai_shapes.prediction.trust.expected_dice import FEATURES, DiceModel
from monai_shapes.run_folder.run import CONFIDENCE_TABLE, Run
from monai_shapes.tables import write_table

TEST_FOLD = 4
NO_COST = 0.001  # in mean Dice


def folds(run: str) -> None:
    """`expected_dice` of single networks. Each finished fold's comes from a fit to the other folds."""
    for structure, rows in Run(Path(run)).joined(CONFIDENCE_TABLE).groupby("structure"):
        judged = [
            own.assign(expected_dice=DiceModel.fit(rows.drop(own.index))(own))
            for _, own in rows.groupby("fold")
        ]
        _judge(structure, pd.concat(judged))


def ensemble(dataset_dir: str, output_dir: str, **options) -> None:
    """`expected_dice` of an ensemble: fold 4 becomes a test part, and the rest is cross-validated."""
    data = monai_shapes.open_dataset(dataset_dir)
    parts = np.where(monai_shapes.assign_folds(data)["fold"] == TEST_FOLD, "test", "train")
    run = _cross_validate(data, {"split": parts}, Path(output_dir), {"folds": 4} | options)
    _judge("The ensemble, on the test part", Run(run.folder / "test").joined(CONFIDENCE_TABLE))


def healthy(run: str, folder: str, **options) -> None:
    """False alarms on images without the run's one structure, and what dropping doubtful masks would leave.

    Each limit is the strictest that costs these very folds no Dice, so no such rule can do better.
    """
    model, held_out = monai_shapes.load(run, **options), Run(Path(run)).joined(CONFIDENCE_TABLE)
    (structure,) = model.structures
    results = map(model.predict, find_images(folder).values())
    found = pd.DataFrame([each.confidence[structure] | {"marked": each.stack.any()} for each in results])
    print(f"Something is marked in {found['marked'].sum()} of {len(found)} images.")
    for rows in (held_out, alarms := found[found["marked"]].copy()):
        rows["expected_dice"] = model.calibration.dice[structure](rows)
    for name in (*FEATURES, "expected_dice"):
        ranked = held_out.sort_values(name)
        limit = ranked.loc[ranked["dice"].cumsum() > NO_COST * len(ranked), name].iloc[0]
        print(f"  Dropping masks with `{name}` below {limit:.4f} leaves {(alarms[name] >= limit).sum()}.")


def with_healthy(dataset_dir: str, output_dir: str, **options) -> None:
    """Train with BUSI's normal scans too. Each lesion keeps its fold, so Dice compares with a plain run's."""
    lesions = monai_shapes.assign_folds(monai_shapes.open_dataset(dataset_dir)).set_index("case")["fold"]
    data = monai_shapes.open_dataset(dataset_dir, include_normal=True)
    splits = monai_shapes.assign_folds(data)
    kept = splits["case"].map(lesions).groupby(splits["group"]).transform("first")
    _cross_validate(data, {"fold": kept.fillna(splits["fold"]).astype(int)}, Path(output_dir), options)


def unlike(dataset_dir: str, *others: str) -> None:
    """How many images get `unlike_training`: of the data's own fold 4, and of each other folder."""
    data = monai_shapes.open_dataset(dataset_dir)
    plan, splits = monai_shapes.draw_plan(data, grid=224), monai_shapes.assign_folds(data)

    def appearances(paths: Iterable[Path]) -> np.ndarray:
        return np.array([appearance_of(plan.view(read_scan(path))) for path in paths])

    own, is_unseen = appearances(case.image for case in data.cases), (splits["fold"] == TEST_FOLD).to_numpy()
    familiarity = Familiarity.fit(own[~is_unseen], splits["group"].to_numpy()[~is_unseen])
    sets = {"Its own, unseen": own[is_unseen]} | {
        each: appearances(find_images(each).values()) for each in others
    }
    for name, images in sets.items():
        print(f"{name}: {(familiarity.novelty(images) > 1).sum()} of {len(images)} are flagged.")


def _cross_validate(data: LabelledData, columns: dict, home: Path, options: dict):
    """The same data and augmentation, from a table with these further columns."""
    masks = [[str(mask.path) for mask in case.masks] for case in data.cases]
    table = pd.DataFrame({"image": [str(case.image) for case in data.cases], "mask": masks} | columns)
    write_table(table.explode("mask"), home / "cases.csv")
    options = {"mirror": data.mirror, "max_rotation": data.max_rotation} | options
    return monai_shapes.cross_validate(home / "cases.csv", output_dir=home / "run", **options)


def _judge(title: str, rows: pd.DataFrame) -> None:
    ranks = rows[["dice", "expected_dice", "soft_dice", "disagreement"]].corr("spearman")["dice"].iloc[1:]
    print(
        f"{title}, {len(rows)} masks. Spearman with Dice: {ranks.dropna().round(3).to_dict()}. "
        f"Mean Dice {rows['dice'].mean():.3f}, expected {rows['expected_dice'].mean():.3f}; "
        f"mean absolute error {(rows['dice'] - rows['expected_dice']).abs().mean():.3f}."
    )


if __name__ == "__main__":
    fire.Fire({study.__name__: study for study in (folds, ensemble, healthy, with_healthy, unlike)})
