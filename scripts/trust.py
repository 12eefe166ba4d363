"""Measure how far a trained model knows its own mistakes. docs/review.md has the figures."""

from pathlib import Path

import fire
import pandas as pd

import monai_shapes
from monai_shapes.data.dataset import find_images
from monai_shapes.prediction.trust.expected_dice import DiceModel
from monai_shapes.run_folder.run import CONFIDENCE_TABLE, Run
from monai_shapes.tables import write_table

FITTING_FOLDS, TEST_FOLD = (0, 1), 4


def folds(run: str) -> None:
    """`expected_dice` of single networks: fitted on a run's folds 0 and 1, and judged on the rest."""
    for structure, rows in Run(Path(run)).joined(CONFIDENCE_TABLE).groupby("structure"):
        fits = rows["fold"].isin(FITTING_FOLDS)
        _judge(structure, rows[~fits].assign(expected_dice=DiceModel.fit(rows[fits])))


def ensemble(dataset_dir: str, output_dir: str, **options) -> None:
    """`expected_dice` of an ensemble: fold 4 becomes a test part, and the rest is cross-validated."""
    data, home = monai_shapes.open_dataset(dataset_dir), Path(output_dir)
    cases = [
        {"image": str(case.image), "mask": str(mask.path), "split": "test" if fold == TEST_FOLD else "train"}
        for case, fold in zip(data.cases, monai_shapes.assign_folds(data)["fold"], strict=True)
        for mask in case.masks
    ]
    write_table(pd.DataFrame(cases), home / "cases.csv")
    options = {"folds": 4, "mirror": data.mirror, "max_rotation": data.max_rotation} | options
    run = monai_shapes.cross_validate(home / "cases.csv", output_dir=home / "run", **options)
    _judge("The ensemble, on the test part", Run(run.folder / "test").joined(CONFIDENCE_TABLE))


def images(run: str, folder: str, table: str | None = None) -> None:
    """How many of these images the model marks, and flags. `table` gets a row for each."""
    files, rows = find_images(folder), []
    for is_ensemble in (True, False):
        model = monai_shapes.load(run, ensemble=is_ensemble)
        for case, path in files.items():
            result = model.predict(path)
            (structure, *_), facts = result.structures, {"ensemble": is_ensemble, "case": case}
            facts |= {"marked": result.stack.any(), "unlike_training": result.unlike_training}
            rows.append(
                facts | {"expected_dice": result.expected_dice[structure]} | result.confidence[structure]
            )
    found = pd.DataFrame(rows)
    print(f"Of {len(files)} images:\n{found.groupby('ensemble')[['marked', 'unlike_training']].sum()}")
    if table:
        write_table(found, Path(table))


def _judge(title: str, rows: pd.DataFrame) -> None:
    ranks = rows[["dice", "expected_dice", "soft_dice", "disagreement"]].corr("spearman")["dice"].iloc[1:]
    print(
        f"{title}, {len(rows)} masks. Spearman with Dice: {ranks.dropna().round(3).to_dict()}. "
        f"Mean Dice {rows['dice'].mean():.3f}, expected {rows['expected_dice'].mean():.3f}; "
        f"mean absolute error {(rows['dice'] - rows['expected_dice']).abs().mean():.3f}."
    )


if __name__ == "__main__":
    fire.Fire({"folds": folds, "ensemble": ensemble, "images": images})
