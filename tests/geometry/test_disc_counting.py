import json
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage

from scripts.studies import disc_counting


@pytest.mark.parametrize("augmentation", ["rotation", "conformal"])
def test_every_training_image_shows_as_many_discs_as_its_label_says(augmentation):
    images, counts = disc_counting.draw_set(1, np.random.default_rng(0))
    for version in [images, *disc_counting.AUGMENTATIONS[augmentation](images)]:
        assert [ndimage.label(image[0] < 0.5)[1] for image in version] == counts.tolist()


@pytest.mark.slow
def test_a_second_start_does_only_what_is_missing(tmp_path, monkeypatch, capsys):
    saved = [f"{name}_seed{seed}_epochs1.json" for seed in (0, 1) for name in disc_counting.AUGMENTATIONS]
    for index, name in enumerate(saved[1:]):
        (tmp_path / name).write_text(json.dumps({"test error": 1000 + index**2}))
    monkeypatch.setattr(sys, "argv", ["disc_counting", str(tmp_path), "--seeds", "2", "--epochs", "1"])
    try:
        disc_counting.main()
    finally:
        torch.set_flush_denormal(False)
    assert "conformal − rotation: +7.00" in capsys.readouterr().out  # the mean of 2² − 1² and 6² − 5²
    assert 0 < json.loads((tmp_path / saved[0]).read_text())["test error"] < 1000


def test_the_ink_line_is_exact_for_discs_of_one_size():
    counts = torch.arange(1.0, 9)
    images = (torch.arange(64) >= 3 * counts[:, None]).float().view(8, 1, 8, 8)
    torch.testing.assert_close(disc_counting.ink_line(images[:3], counts[:3])(images), counts)
