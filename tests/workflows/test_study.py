import sys

import pandas as pd
import pytest

from monai_shapes import write_phantoms
from tests.commands import REPOSITORY, TINY, shell

pytestmark = pytest.mark.slow

TRIAL = """
import sys
from pathlib import Path
from scripts.studies.trials import Trial
options = {"encoder": "test_resnet", "pretrained": False, "image_size": 64, "lr": 0.01, "epochs": 60}
Trial(Path(sys.argv[1]), 0, options | {"train_cases": 8}).scores().to_csv(sys.argv[2])
"""


def test_the_accuracy_study_trains_its_runs_and_prints_their_scores(tmp_path):
    write_phantoms(tmp_path / "chest", count=18)
    command = [
        sys.executable,
        "-m",
        "scripts.studies.accuracy",
        tmp_path,
        tmp_path / "out",
        "--runs",
        "chest",
    ]
    command += [word for name, value in TINY.items() for word in (f"--{name}", str(value))]
    output = shell([*command, "--only_folds", "2", "--epochs", "8"], REPOSITORY).stdout
    assert f"| chest | 2 | {pd.read_csv(tmp_path / 'out/chest/scores.csv')['dice'].mean():.3g} |" in output


def test_a_trial_scores_spoiled_images_below_clean_ones(tmp_path):
    shell(
        [sys.executable, "-c", TRIAL, write_phantoms(tmp_path / "data", count=25), tmp_path / "out.csv"],
        REPOSITORY,
    )
    dice = pd.read_csv(tmp_path / "out.csv").set_index(["condition", "output"])["dice"]
    assert 0.7 < dice["clean", "mask"] > dice["occluded", "mask"]
    for views in ("warped views", "shifted views"):
        assert dice["clean", views] == pytest.approx(dice["clean", "mask"], abs=0.06)
