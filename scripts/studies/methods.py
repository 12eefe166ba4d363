"""The study of the four methods with few labels. The same command resumes.

python -m scripts.studies.methods settings DATA OUTPUT    # on folds 0 and 1, to choose each method's settings
python -m scripts.studies.methods final DATA OUTPUT       # the chosen settings, on folds 2 to 4
python -m scripts.studies.methods presets DATA OUTPUT     # the default and `compact`, on folds 2 to 4

DATA holds busi/, kvasir/ and chest/.
"""

import argparse
import multiprocessing
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd

from monai_shapes.tables import write_table

from .trials import Trial

STEPS, BATCH = 300, 8
EQUAL = {"preset": "compact", "image_size": 160, "lr": 2e-3, "conformal_prob": 0.0}
STRONG = {"train#preprocessing#max_scale": 1.8, "train#preprocessing#max_shift": 0.17}
WARP = {"conformal_prob": 1.0, "conformal_alpha": 0.6}
SHARES = (0.1, 0.3)
METHODS = {  # each method's settings to choose from
    "affine": {"affine": {}},
    "strong affine": {"strong affine": STRONG},
    "warp": {
        "warp 0.3": WARP | {"conformal_alpha": 0.3},
        "warp 0.6": WARP,
        "warp 0.6, no rotation": WARP | {"train#preprocessing#conformal_rotation": 0},
        "warp 0.6, any rotation": WARP | {"train#preprocessing#conformal_rotation": 180},
    },
    "hbsn": {f"hbsn {share:.0%}": {"shape_loss": "hbsn", "shape_share": share} for share in SHARES},
    "exact": {f"exact {share:.0%}": {"shape_loss": "exact", "shape_share": share} for share in SHARES},
    "spgnet": {
        "spgnet": {"bundle": "spgnet", "contour_share": None},
        "spgnet 30%": {"bundle": "spgnet", "contour_share": 0.3},
    },
    "lhmcf": {f"lhmcf, noise {noise}": {"bundle": "lhmcf_net", "start_noise": noise} for noise in (0, 2, 5)},
}
ARMS = {arm: options for settings in METHODS.values() for arm, options in settings.items()}
PRESETS = {"compact": {"preset": "compact"}, "default": {}}  # each on its own schedule
KEYS = ["arm", "data", "labels", "pretrained", "fold"]


def chosen(output: Path) -> list[str]:
    """Of each method, the setting with the best Dice on the clean images of folds 0 and 1."""
    table = pd.read_csv(output / "settings.csv").query("condition == 'clean' and output == 'mask'")
    dice = table.groupby("arm")["dice"].mean()
    return [dice[list(settings)].idxmax() for settings in METHODS.values()]


def planned(stage: str, output: Path) -> Iterator[tuple]:
    if stage == "settings":
        yield from product(ARMS, ("busi", "kvasir"), [24], [True], (0, 1))
        return
    for labels, pretrained in ((24, True), (8, True), (24, False), (100, True)):
        sets = ("busi", "kvasir", "chest")[: 2 if labels > 24 else 3]
        arms = PRESETS if stage == "presets" else chosen(output)
        if pretrained or stage == "final":
            yield from product(arms, sets, [labels], [pretrained], (2, 3, 4))


def run(job: tuple[Path, Path, tuple]) -> Path:
    home, output, key = job
    arm, data, labels, pretrained, fold = key
    if not (path := output / f"{'_'.join(map(str, key))}.csv").exists():
        options = (
            PRESETS[arm] if arm in PRESETS else EQUAL | {"epochs": STEPS // (labels // BATCH)} | ARMS[arm]
        )
        scores = Trial(
            home / data, fold, options | {"train_cases": labels, "pretrained": pretrained}
        ).scores()
        write_table(scores.assign(**dict(zip(KEYS, key, strict=True))), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stage", choices=("settings", "final", "presets"))
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="trainings that run at once")
    args = parser.parse_args()
    jobs = [(args.data, args.output / args.stage, key) for key in planned(args.stage, args.output)]
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        table = pd.concat(map(pd.read_csv, pool.imap_unordered(run, jobs)))
    write_table(table.sort_values(KEYS), args.output / f"{args.stage}.csv")


if __name__ == "__main__":
    main()
