import numpy as np
import pytest
from scipy import ndimage

from monai_shapes.geometry.pieces import clean_mask


@pytest.mark.parametrize("seed", range(5))
def test_cleaning_agrees_with_scipy_and_leaves_its_input_alone(seed):
    mask = (ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(70, 50)), 0.8) > 0).T
    before = mask.copy()
    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    largest = pieces == np.bincount(pieces[mask]).argmax()
    assert np.array_equal(clean_mask(mask, largest_piece=True), largest)
    assert np.array_equal(clean_mask(mask, fill_holes=True), ndimage.binary_fill_holes(mask))
    both = clean_mask(mask, largest_piece=True, fill_holes=True)
    assert np.array_equal(both, ndimage.binary_fill_holes(largest))
    assert np.array_equal(clean_mask(mask), before)


@pytest.mark.parametrize("value", [False, True])
def test_empty_and_full_masks_stay_as_they_are(value):
    mask = np.full((4, 6), value)
    assert np.array_equal(clean_mask(mask, largest_piece=True, fill_holes=True), mask)
