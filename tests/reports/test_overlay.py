import numpy as np
from PIL import Image, ImageColor

from monai_shapes.reports.overlay import STRUCTURE_COLOURS, contact_sheet, overlay


def test_truth_is_tinted_and_prediction_is_outlined_where_they_lie():
    truth, prediction = np.zeros((2, 2, 100, 200), bool)
    truth[0, 10:40, 10:60] = prediction[1, 50:90, 120:180] = True
    picture = np.array(overlay(np.full((100, 200), 100, np.uint8), truth, prediction, size=400))
    assert picture.shape == (200, 400, 3)
    assert tuple(picture[50, 70]) == (70, 138, 146)
    assert tuple(picture[100, 300]) == ImageColor.getrgb(STRUCTURE_COLOURS[1])
    assert tuple(picture[140, 300]) == tuple(picture[190, 10]) == (100, 100, 100)


def test_overlay_without_masks_is_the_colour_image():
    image = np.random.default_rng(0).integers(0, 256, (30, 20, 3), dtype=np.uint8)
    assert np.array_equal(overlay(image, np.zeros((1, 30, 20), bool), None, size=30), image)


def test_contact_sheet_shows_every_tile_whole():
    colours = [(200, 10 * index, 0) for index in range(5)]
    tiles = {f"é $ {colour}" * 20: Image.new("RGB", (128, 64), colour) for colour in colours}
    sheet = np.array(contact_sheet(tiles, size=64))
    assert [(sheet == colour).all(axis=2).sum() for colour in colours] == [64 * 32] * 5
