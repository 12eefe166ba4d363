import math

import numpy as np
import pytest
import torch
from monai import metrics
from scipy import ndimage

from monai_shapes.metrics.measures import MEASURES
from monai_shapes.metrics.regions import count_pieces_and_holes
from monai_shapes.metrics.scores import score_masks
from monai_shapes.metrics.signature_distance import signature_distance


def blobs(seed, *, shape=(90, 140), smoothness=6):
    """Two related masks with several pieces and holes, which touch the frame."""
    shared, own = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, *shape)), (0, smoothness, smoothness)
    )
    return shared + own / 2 > 0, shared > 0


def score(prediction, truth, *, spacing=None, grid_size=32):
    return score_masks(prediction[None], truth[None], spacing=spacing, grid_size=grid_size)[0]


def tensors(*masks):
    return [torch.from_numpy(mask)[None, None].float() for mask in masks]


def box(rows, columns):
    mask = np.zeros((30, 40), bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


@pytest.mark.parametrize("spacing", [None, (0.175, 0.175), (0.3, 1.7)])
@pytest.mark.parametrize(("seed", "margin"), [(0, 0), (1, 0), (2, 25)])
def test_scores_equal_monais(seed, margin, spacing):
    masks = [np.pad(mask, margin) for mask in blobs(seed)]
    pair, options = tensors(*masks), {"include_background": True, "spacing": spacing}
    tolerance = 0.01 * np.linalg.norm(np.multiply(masks[0].shape, spacing or 1))
    confusion = metrics.get_confusion_matrix(*pair)
    expected = {
        "dice": metrics.compute_dice(*pair),
        "iou": metrics.compute_iou(*pair),
        "accuracy": metrics.compute_confusion_matrix_metric("accuracy", confusion),
        "hd95": metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
        "mean_surface_distance": metrics.compute_average_surface_distance(*pair, symmetric=True, **options),
        "surface_dice": metrics.compute_surface_dice(*pair, [float(tolerance)], **options),
    }
    row = score(*masks, spacing=spacing)
    assert {name: row[name] for name in expected} == pytest.approx(
        {name: value.item() for name, value in expected.items()}, rel=1e-5
    )
    assert row["in_mm"] == (spacing is not None)


def test_grid_hd95_is_monais_on_resized_masks_whatever_the_spacing():
    masks = blobs(3, shape=(96, 160))
    resized = [
        torch.nn.functional.interpolate(mask, (32, 32), mode="nearest-exact") for mask in tensors(*masks)
    ]
    expected = metrics.compute_hausdorff_distance(*resized, include_background=True, percentile=95).item()
    assert score(*masks, spacing=(0.3, 2.0))["hd95_grid"] == pytest.approx(expected)


def test_an_object_smaller_than_a_grid_cell_still_has_a_grid_distance():
    assert score(box((0, 1), (0, 1)), box((0, 1), (30, 31)), grid_size=4)["hd95_grid"] == 3


def test_a_missed_object_scores_zero_and_the_diagonal():
    row = score(box((0, 0), (0, 0)), box((5, 9), (5, 9)), spacing=(4.0, 1.25))
    assert (row["missed"], row["shape_fault"], row["false_alarm"]) == (1, 1, 0)
    assert row["dice"] == row["iou"] == row["surface_dice"] == row["dice_cleaned"] == 0
    assert row["hd95"] == row["mean_surface_distance"] == 130
    assert row["hd95_grid"] == pytest.approx(32 * math.sqrt(2))


@pytest.mark.parametrize("side", [0, 3])
def test_an_image_without_the_structure_has_counts_and_no_measures(side):
    row = score(box((0, side), (0, side)), box((0, 0), (0, 0)))
    assert all(math.isnan(row[name]) for name in MEASURES)
    assert (row["false_alarm"], row["missed"], row["predicted_pixels"]) == (side > 0, 0, side**2)
    assert list(row) == list(score(*blobs(0)))


@pytest.mark.parametrize("smoothness", [0, 1, 4])
def test_pieces_and_holes_are_those_that_scipy_labels(smoothness):
    mask, _ = blobs(4, smoothness=smoothness)
    expected = ndimage.label(mask, np.ones((3, 3)))[1], ndimage.label(~np.pad(mask, 1))[1] - 1
    assert count_pieces_and_holes(mask) == expected


def test_each_cleaning_mends_its_own_fault():
    truth = box((5, 15), (5, 15))
    row = score(truth & ~box((8, 10), (8, 10)) | box((20, 23), (30, 33)), truth)
    assert (row["pieces"], row["holes"], row["true_pieces"], row["true_holes"]) == (2, 1, 1, 0)
    dice = [row[name] for name in ("dice", "dice_largest_piece", "dice_fill_holes", "dice_cleaned")]
    assert dice == [192 / 205, 192 / 196, 200 / 209, 1]
    assert row["shape_fault"] == 1


def test_signature_distance_sees_shape_and_not_place():
    square, moved, bar = box((2, 14), (2, 14)), box((15, 27), (20, 32)), box((2, 8), (2, 38))
    pairs = np.stack([moved, bar]), np.stack([square, square])
    rows = score_masks(*pairs, spacing=None, grid_size=32, signature_distance=signature_distance)
    assert rows[0]["signature_distance"] < rows[1]["signature_distance"] / 10
    assert rows[0]["dice"] == rows[0]["missed"] == rows[0]["shape_fault"] == 0


def test_masks_of_different_sizes_are_refused():
    with pytest.raises(ValueError, match="share one"):
        score(np.ones((4, 1), bool), np.ones((4, 5), bool))
