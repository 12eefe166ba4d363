"""Train the runs behind the accuracy table, and print it. The same command resumes.

python -m scripts.studies.accuracy DATA OUTPUT

DATA holds busi/, kvasir/, isic/, chest/ and chase_db1/. Unknown options, such as `--device cuda:1`, reach
every run.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

from monai_shapes.reports.summary import ALL, MEAN, summarise
from monai_shapes.run_folder.run import read_summary
from monai_shapes.tables import read_table

UNSEEN_FOLDS = (2, 3, 4)
COLUMNS = {"Dice": "dice", "Pooled Dice": "pooled_dice", "HD95": "hd95", "HD95 at 256²": "hd95_grid"}
PAPERS_GRID = 256
RUNS = {  # the folder of the data, then options
    "busi": "busi",
    "busi_random": "busi --split random",
    "kvasir": "kvasir",
    "isic": "isic",
    "chest": "chest",
    "chase": "chase_db1 --masks _1stHO",
    "busi_compact": "busi --preset compact",
    "kvasir_compact": "kvasir --preset compact",
    "busi_large": "busi --preset large",
    "kvasir_large": "kvasir --preset large",
}


def train(name: str, fold: int, *, data: Path, output: Path, jobs: int, overrides: Sequence[str]) -> None:
    folder, *options = RUNS[name].split()
    command = [Path(sys.executable).with_name("monai-shapes"), "train", data / folder, *options, *overrides]
    command += ["--output_dir", output / name, "--fold", str(fold)]
    threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // jobs))} if jobs > 1 else {}
    with (log := output / f"{name}_{fold}.log").open("a") as file:
        if subprocess.run(command, stdout=file, stderr=file, env=os.environ | threads).returncode:
            sys.exit(f"Fold {fold} of {name} has failed. The cause ends {log}.")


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
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS), help="only these")
    parser.add_argument("--only_folds", nargs="+", type=int, default=range(5), help="only these")
    parser.add_argument("--jobs", type=int, default=1, help="trainings that run at once, and share the cores")
    args, overrides = parser.parse_known_args()
    args.output.mkdir(parents=True, exist_ok=True)
    shared = {"data": args.data, "output": args.output, "jobs": args.jobs, "overrides": overrides}
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda job: train(*job, **shared), product(args.runs, args.only_folds)))
    print(score_table([args.output / name for name in args.runs]))


if __name__ == "__main__":
    main()
