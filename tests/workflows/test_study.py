import sys

import pandas as pd
import pytest

from monai_shapes import write_phantoms
from tests.commands import REPOSITORY, TINY, shell


def study(home, *words, check=True):
    command = [sys.executable, "-m", "scripts.study", "chest_methods", home, home / "out", *words]
    tiny = [word for name, value in TINY.items() for word in (f"--{name}", str(value))]
    store = f"sqlite:///{home / 'mlflow.db'}"
    return shell([*command, *tiny], REPOSITORY, check=check, MLFLOW_TRACKING_URI=store)


@pytest.mark.slow
def test_a_study_trains_its_arms_once_and_prints_their_scores(tmp_path):
    write_phantoms(tmp_path / "chest", count=18)
    words = ["--arms", "baseline", "conformal", "--only_folds", "2", "--jobs", "2", "--epochs", "8"]
    first = study(tmp_path, *words).stdout
    runs = tmp_path / "out" / "chest_methods"
    dice = [pd.read_csv(runs / arm / "scores.csv")["dice"].mean() for arm in ("baseline", "conformal")]
    assert dice[0] != dice[1]
    assert f"| conformal | 2 | {dice[1]:.3g} |" in first
    compared = pd.read_csv(runs / "comparison" / "comparison.csv").set_index("measure")
    assert compared["difference"]["dice"] == pytest.approx(dice[1] - dice[0], abs=1e-4)

    trained = (weights := runs / "baseline" / "fold_2" / "model.pt").stat().st_mtime_ns
    assert first.partition("| Run")[2] in study(tmp_path, *words).stdout
    assert weights.stat().st_mtime_ns == trained


@pytest.mark.slow
def test_a_failed_fold_stops_the_study_and_names_its_log(tmp_path):
    result = study(tmp_path, "--arms", "baseline", "conformal", "hbsn_loss", check=False)
    assert result.returncode == 1
    assert "baseline_all.log" in result.stdout
    assert "chest" in (tmp_path / "out" / "chest_methods" / "baseline_all.log").read_text().splitlines()[-1]
    assert not (tmp_path / "out" / "chest_methods" / "hbsn_loss_all.log").exists()
