"""Training on JSRT's layout, whose real files may not be redistributed."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_shapes.data.phantoms import draw_phantom
from tests.commands import TINY, TRAIN, read_mask, run_here


@pytest.mark.slow
def test_five_folds_on_files_in_jsrts_format(tmp_path):
    (images := tmp_path / "jsrt" / "All247images").mkdir(parents=True)
    for index in range(10):
        image, masks = draw_phantom(np.random.default_rng(index), structures=3)
        density = 4095 - 16 * np.array(Image.fromarray(image).resize((2048, 2048)), int)
        density.astype(">u2").tofile(images / f"JPCLN{index + 1:03d}.IMG")
        for structure, mask in zip(("right lung", "left lung", "heart"), masks, strict=True):
            folder = tmp_path / "jsrt" / f"fold{index % 2 + 1}" / "masks" / structure
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(mask * np.uint8(255)).resize((1024, 1024), 0).save(
                folder / f"JPCLN{index + 1:03d}.gif"
            )
    run_here(
        "training", TRAIN, tmp_path, dataset_dir="jsrt", output_dir="run", **TINY | {"folds": 5, "epochs": 40}
    )
    scores = pd.read_csv(tmp_path / "run" / "scores.csv")
    assert sorted(scores["fold"].unique()) == [0, 1, 2, 3, 4]
    assert scores["in_mm"].all()
    assert scores["dice"].mean() > 0.6
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["settings"]["mirror"] is False
    assert read_mask(tmp_path / "run/predictions/heart/JPCLN001.png").shape == (2048, 2048)
