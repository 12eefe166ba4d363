import json
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.masks.facts import mask_inspector
from monai_shapes.errors import InputError
from tests.data.asking import answered, asked
from tests.data.makers import box, masks_of, pairs, save

BOX, OTHER = box(1), box(1)[::-1, ::-1]


def numbered(seed, numbers, dtype=np.uint8):
    """Squares in random cells of a grid."""
    mask = np.zeros((80, 80), dtype)
    for number, cell in zip(numbers, np.random.default_rng(seed).permutation(16), strict=False):
        mask[20 * (cell // 4) + 3 :, 20 * (cell % 4) + 3 :][:13, :13] = number
    return mask


def oval(thickness, *, end=360, line=cv2.LINE_8):
    return cv2.ellipse(np.zeros((120, 140), np.uint8), (70, 60), (50, 35), 20, 0, end, 255, thickness, line)


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.mark.parametrize(
    "masks",
    [
        [numbered(k, range(1, 3 + k)) for k in range(8)],
        [numbered(k, range(1, 2 + k % 2)) for k in range(8)],
        [numbered(k, np.linspace(0, 255, 3 + k % 4)[1:]) for k in range(8)],
        [numbered(k, range(500 * k + 1, 500 * k + 7), np.uint16) for k in range(8)],
    ],
    ids=["from 1", "one or two", "spread to 255", "across the files"],
)
def test_instance_numbers_are_not_taken_for_classes(tmp_path, masks):
    data = answered(pairs(tmp_path, masks), "one structure")
    assert np.array_equal(data.read_masks(data.cases[7]), [masks[7] > 0])


def test_classes_that_keep_their_places_raise_no_question(tmp_path):
    masks = [numbered(0, range(1, 4 + k % 2)) for k in range(8)]
    assert open_dataset(pairs(tmp_path, masks)).structures == [f"label_{k}" for k in range(1, 5)]


@pytest.mark.parametrize("void", [99, 254, 255])
def test_a_void_value_is_asked_about_and_can_be_ignored(tmp_path, void):
    data = answered(pairs(tmp_path, [BOX + void * OTHER, BOX, BOX]), "do not count")
    assert np.array_equal(data.read_masks(data.cases[0]), [BOX])
    assert np.array_equal(data.read_ignored(data.cases[0]), OTHER)
    assert data.read_ignored(data.cases[1]) is None


def test_nnunets_ignore_label_is_no_structure(tmp_path):
    labels = {"background": 0, "organ": 1, "ignore": 2}
    (pairs(tmp_path, [BOX + 2 * OTHER]) / "dataset.json").write_text(json.dumps({"labels": labels}))
    data = open_dataset(tmp_path)
    assert data.structures == ["organ"]
    assert np.array_equal(data.read_ignored(data.cases[0]), OTHER)


@pytest.mark.parametrize(("values", "stray"), [((1, 2), 3), ((255, 255), 7), ((100, 200), 150)])
def test_a_stray_value_is_traced_to_its_files(tmp_path, values, stray):
    masks = [values[0] * BOX + values[1] * OTHER for _ in range(8)]
    masks[1][4, 8] = masks[5][30, 3] = stray
    assert "in c1.png, c5.png" in asked(pairs(tmp_path, masks))
    assert len(answered(tmp_path, "slip").structures) == len(set(values))


@pytest.mark.parametrize("values", [(60, 120, 180, 240), (128, 255)])
def test_thin_classes_are_not_cut_at_a_threshold(tmp_path, values):
    mask = box(0)
    for k, value in enumerate(values):
        mask[5 + 8 * k : 7 + 8 * k, 4:-4] = value
    data = answered(pairs(tmp_path, [mask] * 3), "Each value is a class")
    assert np.array_equal(data.read_masks(data.cases[0]), [mask == value for value in values])


@pytest.mark.parametrize(
    ("outline", "suffix"),
    [(oval(1), ".png"), (oval(2, end=350), ".png"), (oval(2, line=cv2.LINE_AA), ".png"), (oval(3), ".jpg")],
    ids=["plain", "with a gap", "smoothed", "lossy"],
)
def test_outlines_are_filled_when_told(tmp_path, outline, suffix):
    pairs(tmp_path, [outline, oval(2)], suffix=suffix)
    assert dice(masks_of(answered(tmp_path, "outlines of solid"))["foreground"], oval(-1) > 0) > 0.95
    assert dice(masks_of(answered(tmp_path, "lines themselves"))["foreground"], outline > 127) > 0.99


def test_an_outline_that_cannot_be_closed_is_named(tmp_path):
    with pytest.raises(InputError, match=r"c1\.png: an outline in it has a gap"):
        open_dataset(pairs(tmp_path, [oval(2), oval(2, end=200)]), fill_outlines=True)


def test_a_thick_ring_is_a_structure(tmp_path):
    assert np.array_equal(masks_of(open_dataset(pairs(tmp_path, [oval(16)])))["foreground"], oval(16) > 0)


@pytest.mark.parametrize("colours", [[200, 0, 0, 0, 90, 0], [0, 0, 0, 30, 30, 220]])
def test_index_0_is_the_background_though_the_palette_shows_it_white(tmp_path, colours):
    image = Image.fromarray(BOX + 2 * OTHER)
    image.putpalette([255, 255, 255, *colours])
    data = open_dataset(pairs(tmp_path, [image]))
    assert np.array_equal(data.read_masks(data.cases[0]), [BOX, OTHER])


def test_a_large_colour_mask_takes_a_few_times_its_size(tmp_path):
    mask = np.zeros((4000, 5000, 3), np.uint8)
    mask[500:2000, 500:2000, 0] = mask[2500:3500, 1000:4000, 1] = 200
    path = save(tmp_path / "mask.png", mask, compress_level=1)
    tracemalloc.start()
    try:
        facts = mask_inspector(indexed=False).facts(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert facts.areas[1:] == [3_000_000, 2_250_000]
    assert peak < 5 * mask.nbytes
