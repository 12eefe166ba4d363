"""Rules about the code itself. `lint-imports` checks the direction of imports."""

import subprocess
import sys

import pytest

from tests.commands import REPOSITORY

WITHOUT_PYTORCH = """
import sys
import monai_shapes.commands.cli, monai_shapes.prediction.folder
from monai_shapes import draw_plan, open_dataset, write_phantoms
from monai_shapes.prediction.predictor import Predictor
from monai_shapes.prediction.folder import image_datalist, predict_folder
from monai_shapes.prediction.writer import PredictionWriter

plan = draw_plan(open_dataset(data := write_phantoms("data", count=5)))
parts = {"engine": lambda views: views[None].astype("float32") / 255, "structures": ["bright"]}
predictor = Predictor(plan=plan, **parts)
saving = {"save_probabilities": True, "save_contours": False}
writer = PredictionWriter(output_dir="out", structures=["bright"], **saving)
predict_folder(predictor, {item["case"]: item["image"] for item in image_datalist(data, "out")}, writer)
print(sorted({"torch", "monai", "mlflow"} & set(sys.modules)))
"""


def python(script, cwd, *arguments):
    return subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=cwd, text=True)


def test_reading_planning_and_writing_need_neither_pytorch_nor_monai(tmp_path):
    assert python(WITHOUT_PYTORCH, tmp_path).endswith("[]\n")
    assert len(list(tmp_path.glob("out/bright/*.png"))) == 5


@pytest.mark.parametrize("arguments", [[], ["run", "training"]])
def test_importing_the_package_loads_nothing_whatever_the_command_line(tmp_path, arguments):
    script = "import sys, monai_shapes; print({'monai', 'numpy'} & set(sys.modules))"
    assert python(script, tmp_path, *arguments) == "set()\n"


def test_a_checkout_needs_neither_links_nor_utf_8_configs():
    """Git for Windows makes no links, and MONAI reads configs in the system's encoding."""
    assert not [path for path in REPOSITORY.glob("shared/**/*") if path.is_symlink()]
    assert not [path for path in REPOSITORY.glob("bundles/*/configs/*") if not path.read_bytes().isascii()]


def test_no_generated_file_is_stale():
    script = "from scripts.generate import generated_files as files\n"
    script += "print([str(path) for path, text in files().items() if path.read_text('utf-8') != text])"
    assert python(script, REPOSITORY) == "[]\n", "Run `make generated`."
