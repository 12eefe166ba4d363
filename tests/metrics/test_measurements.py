import math

import numpy as np
import pytest
from scipy.special import ellipe
from skimage.measure import label, regionprops

from monai_shapes.geometry.measurements import MEASUREMENTS, measure_objects, pixel_edges, whole_mask


def ellipse(a, b, degrees, spacing):
    y, x = (np.arange(-a - 2.3 * step, a + 2 * step, step) for step in spacing)
    turned = (x + 1j * y[:, None]) * np.exp(-1j * math.radians(degrees))
    return (turned.real / a) ** 2 + (turned.imag / b) ** 2 <= 1


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 0.2), (0.07, 0.35), (1e-4, 1e-4)])
@pytest.mark.parametrize("ratio", [1, 1.5, 4])
def test_ellipses_100_pixels_across_are_within_half_a_percent_of_the_closed_form(spacing, ratio):
    b = 50 * max(spacing)
    a = ratio * b
    for degrees in (0, 3, 22.5, 45, 70, 90):
        (measured,) = measure_objects(ellipse(a, b, degrees, spacing), spacing)
        area, perimeter = math.pi * a * b, 4 * a * ellipe(1 - 1 / ratio**2)
        truth = [area, perimeter, 2 * a, 2 * b, 2 * a, 4 * math.pi * area / perimeter**2, 1]
        assert [measured[name] for name in MEASUREMENTS] == pytest.approx(truth, rel=0.005)


def test_corners_and_hollows_survive_the_smoothing():
    mask = np.ones((200, 200), bool)
    mask[100:, 100:] = False
    (measured,) = measure_objects(mask)
    assert measured["perimeter"] == pytest.approx(800, rel=0.01)
    assert measured["max_diameter"] == pytest.approx(200 * math.sqrt(2), rel=0.01)
    assert measured["solidity"] == pytest.approx(6 / 7, rel=0.01)


def test_objects_are_those_of_scikit_image_with_the_largest_first():
    mask = np.random.default_rng(0).random((40, 50)) < 0.35
    mask[5:20, 5:20], mask[7:18, 7:18], mask[12, 12] = True, False, True  # An island in a ring.
    objects = measure_objects(mask, (0.5, 2.0))
    assert [each["area"] for each in objects] == sorted(
        (r.area for r in regionprops(label(mask))), reverse=True
    )
    assert np.isfinite([list(each.values()) for each in objects]).all()
    assert (12, 12) in [(round(each["x"], 3), round(each["y"], 3)) for each in objects]


def test_a_masks_area_is_of_all_its_objects_and_its_lengths_of_the_largest():
    mask = np.zeros((60, 90), bool)
    mask[:10, :10] = mask[20:50, 30:90] = True
    large, small = objects = measure_objects(mask)
    assert (large["x"], large["y"], small["x"]) == pytest.approx((59.5, 34.5, 4.5), abs=0.02)
    assert whole_mask(objects) == {name: large[name] for name in MEASUREMENTS} | {"area": 1900}
    empty = whole_mask(measure_objects(np.zeros((3, 3), bool)))
    assert empty.pop("area") == 0
    assert np.isnan(list(empty.values())).all()


def test_the_outline_of_two_pixels_that_touch_at_a_corner_passes_all_eight_edges():
    edges = pixel_edges(np.array([[0, 0], [1, 1]]))
    assert sorted(edges.tolist(), key=str) == sorted(
        [centre + step for centre in (0, 1 + 1j) for step in (0.5 + 0j, -0.5 + 0j, 0.5j, 0 - 0.5j)], key=str
    )
