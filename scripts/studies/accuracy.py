"""Train the runs behind docs/results.md, and print their tables. The same command resumes.

python -m scripts.study scores DATA OUTPUT

DATA holds busi/, kvasir/, isic/ and chest/. Unknown options, such as `--device cuda:1`, reach every run.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from monai_shapes.reports.compare import compare
from monai_shapes.reports.summary import ALL, MEAN, summarise
from monai_shapes.run_folder.run import read_summary
from monai_shapes.tables import read_table

BUNDLES = Path(__file__).parents[1] / "bundles"
TUNING_FOLDS, UNSEEN_FOLDS, ALL_FOLDS = (0, 1), (2, 3, 4), (0, 1, 2, 3, 4)
COLUMNS = {"Dice": "dice", "Pooled Dice": "pooled_dice", "HD95": "hd95", "HD95 at 256²": "hd95_grid"}
PAPERS_GRID = 256


@dataclass(frozen=True)
class Arm:
    data: str
    options: Mapping[str, object] = field(default_factory=dict)
    bundle: str = "conformal_unet"


@dataclass(frozen=True)
class Study:
    """If it is `paired`, each arm is compared with the first."""

    arms: Mapping[str, Arm]
    folds: Sequence[int] = ALL_FOLDS
    paired: bool = True


def methods(data: str, **schedule: int) -> Study:
    """Each arm changes one thing from the first. `double_rate` is the control for the last two."""
    return Study(
        {
            "conformal": Arm(data, schedule),
            "baseline": Arm(data, schedule | {"conformal_prob": 0}),
            "hbsn_loss": Arm(data, schedule | {"shape_loss": "hbsn"}),
            "exact_loss": Arm(data, schedule | {"shape_loss": "exact"}),
            "double_rate": Arm(data, schedule | {"lr": 2e-3}),
            "spgnet": Arm(data, schedule, "spgnet"),
            "lhmcf_net": Arm(data, schedule, "lhmcf_net"),
        }
    )


def trials(data: str, changes: Mapping[str, Mapping[str, object]], **schedule: int) -> Study:
    return Study({name: Arm(data, {**schedule, **change}) for name, change in changes.items()}, TUNING_FOLDS)


RECIPES = {
    "default": {},
    "mobilenet": {"encoder": "mobilenetv3_large_100.ra_in1k", "epochs": 18},
    "convnext_atto": {"encoder": "convnext_atto.d2_in1k", "lr": 5e-4},
    "convnext_tiny": {"encoder": "convnext_tiny.fb_in22k_ft_in1k", "lr": 2e-4},
    "large": {"preset": "large"},
}
METHOD_SETTINGS = {
    "default": {},
    "alpha_0.1": {"conformal_alpha": 0.1},
    "alpha_0.5": {"conformal_alpha": 0.5},
    "hbsn_weight_0.5": {"shape_loss": "hbsn", "shape_weight": 0.5},
    "exact_weight_0.5": {"shape_loss": "exact", "shape_weight": 0.5},
}
STUDIES = {
    "recipe": trials("busi", RECIPES, image_size=128, epochs=10),
    "scores": Study(
        {name: Arm(name) for name in ("busi", "chest", "kvasir", "isic")}
        | {"busi_random": Arm("busi", {"split": "random"}), "busi_large": Arm("busi", {"preset": "large"})},
        paired=False,
    ),
    "chest_methods": methods("chest", image_size=128, epochs=60),
    "chest_settings": trials("chest", METHOD_SETTINGS, image_size=128, epochs=60),
    "busi_methods": methods("busi", image_size=128, epochs=6),
}


def training_command(arm: Arm, data: Path, run: Path, fold: int | str) -> list[str]:
    config = BUNDLES / arm.bundle / "configs" / "train.yaml"
    options = {"config_file": config, "dataset_dir": data / arm.data, "output_dir": run, "fold": fold}
    flags = [word for name, value in {**options, **arm.options}.items() for word in (f"--{name}", str(value))]
    return [sys.executable, "-m", "monai.bundle", "run", "training", *flags]


def train(study: Study, data: Path, output: Path, *, jobs: int, overrides: Sequence[str]) -> None:
    folds: Sequence[int | str] = ["all"] if study.folds == ALL_FOLDS else study.folds
    threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // jobs))} if jobs > 1 else {}
    output.mkdir(parents=True, exist_ok=True)

    def train_fold(name: str, fold: int | str) -> None:
        command = [*training_command(study.arms[name], data, output / name, fold), *overrides]
        with (log := output / f"{name}_{fold}.log").open("a") as file:
            if subprocess.run(command, stdout=file, stderr=file, env=os.environ | threads).returncode:
                sys.exit(f"{name} with `--fold {fold}` has failed. The cause ends {log}.")
        print(f"{name} with `--fold {fold}` is finished.", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda job: train_fold(*job), [(name, k) for k in folds for name in study.arms]))


def score_table(runs: Sequence[Path]) -> str:
    """In Markdown. The folds that no choice has seen come first."""
    rows = [["Run", "Folds", *COLUMNS, "Minutes a fold"], ["---"] * (len(COLUMNS) + 3)]
    for run in runs:
        scores, summary = read_table(run / "scores.csv"), read_summary(run)
        scores["hd95_grid"] *= PAPERS_GRID / summary["settings"]["image_size"]
        minutes = summary["minutes"]
        finished = tuple(map(int, minutes))
        for folds in dict.fromkeys([tuple(k for k in finished if k in UNSEEN_FOLDS) or finished, finished]):
            means = summarise(scores[scores["fold"].isin(folds)])[MEAN][ALL]
            cells = [f"{means[measure]:.3g}" for measure in COLUMNS.values()]
            took = fmean(minutes[str(fold)] for fold in folds)
            rows.append([run.name, ", ".join(map(str, folds)), *cells, f"{took:.1f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--arms", nargs="+", help="only these")
    parser.add_argument("--only_folds", nargs="+", type=int, help="only these")
    parser.add_argument("--jobs", type=int, default=1, help="trainings that run at once, and share the cores")
    args, overrides = parser.parse_known_args()
    whole, output = STUDIES[args.study], args.output / args.study
    arms, folds = args.arms or whole.arms, args.only_folds or whole.folds
    if not (set(arms) <= set(whole.arms) and set(folds) <= set(whole.folds)):
        parser.error(f"{args.study} has the arms {', '.join(whole.arms)} and the folds {whole.folds}")
    study = Study({name: whole.arms[name] for name in arms}, folds, whole.paired)
    train(study, args.data, output, jobs=args.jobs, overrides=overrides)
    runs = [output / name for name in study.arms]
    print(f"\n{score_table(runs)}")
    if study.paired and len(runs) > 1:
        print(f"\n{compare(runs, folds=folds, output_dir=output / 'comparison').markdown()}")


if __name__ == "__main__":
    main()
