import logging
import random
import re
from contextlib import chdir

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import monai_shapes
from monai_shapes import InputError
from monai_shapes.commands.cli import main
from tests.commands import REPOSITORY, TINY, read_mask, run_here


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "ignite", "monai_shapes")]
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        (torch.get_num_threads(), cv2.getNumThreads(), torch.is_grad_enabled()),
        [(logger.level, logger.disabled, list(logger.handlers)) for logger in loggers],
    )


def test_the_manuals_examples_run(tmp_path):
    page, names = (REPOSITORY / "docs" / "python.md").read_text(encoding="utf-8"), {}
    with chdir(tmp_path):
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(example, names)
    assert names["run"].scores["dice"].mean() > 0.5
    assert names["mask"].any()


def test_python_and_the_shell_train_as_the_bundle_does_and_leave_the_process_alone(trained, tmp_path):
    expected = pd.read_csv(trained.run / "scores.csv")
    before = process_state()
    with chdir(tmp_path):
        run = monai_shapes.cross_validate(output_dir="run", fold=0, **trained.options)
        run.model.predict(np.zeros((40, 50), np.uint8))
        assert process_state() == before
        assert len(run.scores) == 16
        words = [word for name, value in trained.options.items() for word in (f"--{name}", str(value))]
        main(["train", *words, "--output_dir", "run", "--fold", "1"])
    assert run.scores["dice"].tolist() == pytest.approx(expected.query("fold < 2")["dice"].tolist())


def test_two_models_predict_files_and_arrays_as_inference_does(trained, phantoms, tmp_path):
    image = phantoms / "images" / "phantom_003.png"
    main(["export", str(trained.run), str(tmp_path / "model.zip")])
    models = {
        True: monai_shapes.load(trained.run),
        False: monai_shapes.load(tmp_path / "model.zip", ensemble=False),
    }
    results = {ensemble: model.predict(image) for ensemble, model in models.items()}
    assert not np.array_equal(*(result.probabilities["cyst"] for result in results.values()))
    for ensemble, result in results.items():
        config, out = trained.bundle / "configs/inference.yaml", tmp_path / str(ensemble)
        run_here("inference", config, tmp_path, dataset_dir=image, output_dir=out, ensemble=ensemble)
        np.testing.assert_array_equal(result.masks["cyst"], read_mask(out / "cyst" / image.name))
        np.testing.assert_array_equal(result.probabilities["cyst"] > 0.5, result.masks["cyst"])
        np.testing.assert_array_equal(
            models[ensemble].predict(np.array(Image.open(image))).stack, result.stack
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: monai_shapes.load(run / "nothing"), "nothing"),
        (lambda run: monai_shapes.load(run, ensembel=False), "nearest is `ensemble`"),
        (lambda run: monai_shapes.load(run).predict("missing.png"), "missing.png"),
        (lambda run: monai_shapes.load(run).predict(np.zeros((3, 40, 50))), r"\(H, W, C\)"),
        (lambda run: monai_shapes.load(run).predict(np.zeros((40, 50)), spacing=-1), "spacing"),
        (lambda run: monai_shapes.cross_validate(run / "nothing", output_dir=run / "nor this"), "nothing"),
        (lambda run: monai_shapes.cross_validate(bundle="unet"), "conformal_unet"),
    ],
)
def test_mistakes_raise_an_input_error(trained, call, message):
    with pytest.raises(InputError, match=message):
        call(trained.run)


@pytest.mark.parametrize(
    ("option", "nearest"),
    [
        ("optimizer#weight_decoy", "optimizer#weight_decay"),
        ("train#preprocessing#max_scal", "train#preprocessing#max_scale"),
        ("network_def#width", "network_def#widths"),
    ],
)
def test_a_mistyped_nested_option_is_refused_by_its_targets_signature(tmp_path, option, nearest):
    with pytest.raises(InputError, match=f"nearest is `{nearest}`"):
        monai_shapes.cross_validate(output_dir=tmp_path, **TINY, **{option: 1})
