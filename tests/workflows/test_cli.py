import shutil

import pytest

from monai_shapes.commands.cli import main
from tests.commands import CLI, shell


@pytest.mark.parametrize("command", ["--help", "check", "compare", "export"])
def test_the_tools_work_without_loading_torch(command, trained, phantoms, tmp_path):
    copy = shutil.copytree(trained.run, tmp_path / "copy")
    arguments = {"check": [phantoms], "compare": [trained.run, copy], "export": ["spgnet", "out"]}
    output = shell([CLI, command, *arguments.get(command, [])], tmp_path, PYTHONPROFILEIMPORTTIME="1").stdout
    assert "| monai_shapes.commands.cli" in output
    assert " torch\n" not in output


def test_check_writes_the_folds_that_training_uses(trained, phantoms, tmp_path):
    shell([CLI, "check", phantoms, "--folds", "3", "--output_dir", "out"], tmp_path)
    assert (tmp_path / "out" / "splits.csv").read_text() == (trained.run / "splits.csv").read_text()


def test_a_mistake_ends_in_one_plain_line(tmp_path):
    result = shell([CLI, "label", "spgnet", "--studies", ".", "--environment", "none"], tmp_path, check=False)
    assert result.returncode == 1
    assert result.stdout == "Error: MONAI Label is not in none. Run `monai-shapes install-label` first.\n"


@pytest.mark.parametrize(
    "words",
    [
        "DATA --variant dcm --optimizer#eps 1e-6",
        "--variant dcm DATA --optimizer#eps=1e-6",
        "--variant dcm --optimizer#eps 1e-6 DATA",
        "--dataset_dir DATA --variant dcm --optimizer#eps 1e-6",
    ],
)
def test_train_takes_its_data_and_a_bundles_own_options_in_any_order(words, monkeypatch):
    calls = []
    monkeypatch.setattr("monai_shapes.commands.train.train", lambda **options: calls.append(options))
    main(["train", *words.split()])
    assert calls == [
        {"bundle": "conformal_unet", "dataset_dir": "DATA", "variant": "dcm", "optimizer#eps": 1e-6}
    ]
