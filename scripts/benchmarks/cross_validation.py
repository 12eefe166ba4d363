"""Five BUSI folds side by side, and one after the other on PyTorch's own threads, as whole commands."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.commands import CLI, shell

from .timing import SPINNING, Comparison, print_table, seconds


def seconds_of_epochs(run: Path) -> float:
    """Of the slower of the two lanes, or of the one. It is all that grows with the number of epochs."""
    folds = [pd.read_csv(run / f"fold_{fold}" / "history.csv")["seconds"].sum() for fold in range(5)]
    return sum(folds) if run.name == "in_turn" else max(folds[:2]) + max(folds[2:4]) + folds[4]


def cross_validation(busi: Path, *options: str) -> list[Comparison]:
    with TemporaryDirectory() as scratch:
        shell([CLI, "check", busi], home := Path(scratch))  # So that neither side fills the cache.
        train = [CLI, "train", busi, "--val_interval", "1000", *options, "--output_dir"]
        commands = (
            partial(shell, [*train, "together", "--workers", "2"], home),
            partial(shell, [*train, "in_turn", "--workers", "1"], home, **SPINNING),
        )
        whole = [seconds(command, repeats=1, warm_up=0) for command in commands]
        epochs = [seconds_of_epochs(home / run) for run in ("together", "in_turn")]
    return [
        Comparison(title, ours, "one after the other", peer)
        for title, (ours, peer) in (("Five folds: the command", whole), ("Five folds: the epochs", epochs))
    ]


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__, epilog="Other options are training's.")
    arguments.add_argument("busi", type=Path)
    args, others = arguments.parse_known_args()
    print_table(cross_validation(args.busi.absolute(), "--preset", "compact", "--epochs", "1", *others))
