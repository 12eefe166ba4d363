import numpy as np
import pytest

from monai_shapes.geometry.contours import outer_contour, resample_evenly
from monai_shapes.geometry.pieces import holds_a_shape, is_one_shape
from monai_shapes.geometry.random_shapes import random_mask, soften


def area(contour):
    x, y = contour.T
    return (x * np.roll(y, -1) - np.roll(x, -1) * y).sum() / 2


def box(rows=slice(10, 30), columns=slice(5, 45)):
    mask = np.zeros((50, 70), bool)
    mask[rows, columns] = True
    return mask


def test_a_soft_disc_is_traced_to_a_hundredth_of_a_pixel_with_positive_area():
    y, x = np.indices((60, 80))
    contour = outer_contour(np.clip(0.5 + (20 - np.hypot(x - 45.3, y - 28.6)) / 4, 0, 1))
    assert np.hypot(*(contour - (45.3, 28.6)).T) == pytest.approx(20, abs=0.01)
    assert area(contour) == pytest.approx(400 * np.pi, rel=1e-3)


def test_holes_and_smaller_pieces_leave_the_contour_alone():
    mask = box()
    mask[12:28, 7:43], mask[40:48, 50:68] = False, True
    assert np.array_equal(outer_contour(mask), outer_contour(box()))


def test_a_full_mask_is_closed_half_a_pixel_beyond_the_border_pixels():
    contour = outer_contour(np.ones((5, 9), np.float32))
    assert [*contour.min(0), *contour.max(0)] == [-0.5, -0.5, 8.5, 4.5]


@pytest.mark.parametrize("mask", [np.zeros((4, 4)), np.full((4, 4), 0.5), np.pad([[0.5001]], 2)])
def test_nothing_or_a_faint_speck_has_no_contour(mask):
    assert outer_contour(mask) is None


def test_resampling_takes_equal_steps_from_the_first_point_and_allows_repeats():
    points = resample_evenly([[0, 0], [3, 0], [3, 0], [3, 1], [0, 1]], 8)
    assert points == pytest.approx(np.array([[0, 0], [1, 0], [2, 0], [3, 0], [3, 1], [2, 1], [1, 1], [0, 1]]))


def test_one_shape_allows_specks_but_no_large_hole_or_second_piece():
    speck, pinhole = box(slice(40, 42), slice(60, 62)), box(slice(20, 22), slice(20, 22))
    assert is_one_shape((box() | speck) & ~pinhole)
    assert not is_one_shape(box() | box(slice(35, 45)))
    assert not is_one_shape(box() & ~box(slice(15, 25), slice(15, 35)))
    assert not is_one_shape(speck)
    assert not holds_a_shape(speck)


def test_generated_shapes_are_single_and_softening_keeps_them():
    random = np.random.default_rng(0)
    for _ in range(40):
        mask = random_mask(random)
        soft = soften(mask, random)
        assert is_one_shape(mask)
        assert np.array_equal(soft > 0.5, mask)
        assert 0 <= soft.min() < soft.max() <= 1
        assert not np.array_equal(soft, mask)
