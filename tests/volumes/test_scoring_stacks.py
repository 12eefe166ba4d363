"""Scores and measurements of volumes and loops, against MONAI, SciPy and closed forms."""

import math

import numpy as np
import pytest
import torch
from monai import metrics
from scipy import ndimage

from monai_shapes.data.formats.slicing import Frames
from monai_shapes.geometry.pieces import clean_mask
from monai_shapes.metrics.regions import count_pieces_and_holes
from monai_shapes.metrics.scores import SURFACE_TOLERANCE, score_masks
from monai_shapes.metrics.sizes import Sizes
from tests.volumes.makers import SPACING, blob


def clouds(seed, level=0.5):
    """Several components, some with cavities and some on the border."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((14, 30, 34)), 1)
    return field > np.quantile(field, level)


def score(prediction, truth, **options):
    return score_masks(prediction[None], truth[None], grid_size=64, **{"spacing": SPACING} | options)[0]


@pytest.mark.parametrize(
    "pair", [(blob(0), blob(1)), (clouds(0, 0.9), clouds(1, 0.6)), (clouds(2), clouds(3))]
)
def test_a_volumes_scores_equal_monais(pair):
    tensors, every = [torch.from_numpy(mask)[None, None] for mask in pair], {"include_background": True}
    tolerance = SURFACE_TOLERANCE * math.hypot(*np.multiply(pair[0].shape, SPACING))
    surfaces = {
        "hd95": metrics.HausdorffDistanceMetric(percentile=95, **every),
        "mean_surface_distance": metrics.SurfaceDistanceMetric(symmetric=True, **every),
        "surface_dice": metrics.SurfaceDiceMetric([tolerance], **every),
    }
    expected = {name: float(metric(*tensors, spacing=SPACING)) for name, metric in surfaces.items()}
    expected |= {"dice": float(metrics.DiceMetric()(*tensors)), "iou": float(metrics.MeanIoU()(*tensors))}
    row = score(*pair)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_missed_volume_counts_with_its_diagonal():
    row = score(np.zeros_like(blob()), blob())
    assert (row["dice"], row["missed"], row["hd95"]) == (0, 1, pytest.approx(math.hypot(27, 32, 33.6)))


@pytest.mark.parametrize(("seed", "level"), [(0, 0.05), (1, 0.2), (2, 0.9)])
def test_components_and_cavities_are_scipys(seed, level):
    filled = ndimage.binary_fill_holes(mask := clouds(seed, level))
    numbers, pieces = ndimage.label(mask, np.ones((3, 3, 3)))
    assert count_pieces_and_holes(mask) == (pieces, ndimage.label(filled & ~mask)[1])
    np.testing.assert_array_equal(clean_mask(mask, fill_holes=True), filled)
    largest = numbers == np.bincount(numbers[mask]).argmax()
    np.testing.assert_array_equal(clean_mask(mask, largest_piece=True), largest)


def test_a_loop_is_scored_on_its_labelled_frames_alone():
    truth, prediction, frames = blob(0), blob(1), Frames(0, (2, 4, 8), is_loop=True)
    prediction[8, :5, :5] = prediction[0] = True  # The structure is absent from frame 8.
    row = score(prediction, truth, spacing=SPACING[1:], frames=frames)
    ours, theirs = prediction[[2, 4, 8]], truth[[2, 4, 8]]
    assert row["dice"] == pytest.approx(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
    assert row["accuracy"] == pytest.approx((ours == theirs).mean())
    each = [score(prediction[index], truth[index], spacing=SPACING[1:])["hd95"] for index in (2, 4)]
    assert (row["hd95"], row["shape_fault"]) == (pytest.approx(np.mean(each)), 1)


def test_an_ellipsoid_has_its_volume_and_its_largest_cross_section():
    spacing, radii = (2.0, 0.5, 0.4), np.array([30, 20, 28])
    places = (np.moveaxis(np.indices((41, 101, 161)), 0, -1) - [20, 50, 80]) * spacing
    mask = ((places / radii) ** 2).sum(-1) < 1
    mask[:2, :3, :5] = True
    sizes = Sizes({"organ": mask}, spacing)
    (whole,), (large, speck) = sizes.rows(), sizes.object_rows()
    expected = {"volume_ml": 4 / 3 * math.pi * radii.prod() / 1000, "area": math.pi * 20 * 28}
    expected |= {"max_diameter": 56, "minor_axis": 40}
    assert {name: whole[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert (speck["voxels"], whole["voxels"]) == (30, mask.sum())
    assert [large[name] for name in "zyx"] == pytest.approx([20, 50, 80])
    assert math.isnan(Sizes({"organ": mask}, None).rows()[0]["volume_ml"])
