from functools import partial

import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference

from monai_shapes import Plan, draw_plan, open_dataset
from monai_shapes.data.cache import Views
from monai_shapes.data.formats.scan import Scan
from monai_shapes.prediction.tiles import OVERLAP, SIGMA, blend_tiles
from tests.data.drawn import blob, speck, vessels, write, write_ct


def test_blobs_keep_the_presets_grid_and_the_round_trip_is_their_own(tmp_path):
    data = open_dataset(write(tmp_path, blob))
    views = Views(data, plan := draw_plan(data))
    assert (tuple(plan.grid), plan.scale, plan.fine) == ((160, 160), None, False)
    dice = []
    for row, case in enumerate(data.cases):
        back, truth = (
            plan.masks(views[row][1].astype(np.float32), data.read_scan(case)),
            data.read_masks(case),
        )
        dice.append(2 * (back & truth).sum() / (back.sum() + truth.sum()))
    assert plan.round_trip == pytest.approx(np.mean(dice), abs=2e-3)


@pytest.mark.parametrize("draw", [speck, vessels])
def test_tiny_and_thin_objects_get_tiles_and_a_fine_decoder_unless_a_size_is_given(tmp_path, draw):
    data = open_dataset(write(tmp_path, draw))
    plan, given = draw_plan(data), draw_plan(data, image_size=96)
    assert (plan.scale, plan.fine) == (1, True)
    assert plan.round_trip > 0.97 > given.round_trip
    assert (tuple(given.grid), given.scale, given.fine) == ((96, 96), None, False)


def test_small_objects_get_a_larger_grid_before_tiles(tmp_path):
    plan = draw_plan(open_dataset(write(tmp_path, partial(blob, shape=(600, 600), radius=14))))
    assert plan.scale is None
    assert plan.image_size > 160


def test_long_images_keep_their_proportions(tmp_path):
    plan = draw_plan(open_dataset(write(tmp_path, partial(blob, shape=(150, 1350), radius=40))))
    assert plan.grid[1] / plan.grid[0] == pytest.approx(9, rel=0.2)


def test_tiles_have_one_physical_scale(tmp_path):
    data = open_dataset(write_ct(tmp_path, tissue=40, lesion=80, spacings=[0.4, 0.8, 0.8], draw=vessels))
    views = Views(data, draw_plan(data))
    assert [views[row][0].shape[1] for row in range(3)] == [350, 700, 700]


@pytest.mark.parametrize(
    ("tissue", "lesion", "window"),
    [(40, 80, (-160, 240)), (-850, -100, (-1000, 400)), (50, 700, (-450, 1050))],
)
def test_the_ct_window_suits_the_labelled_tissue(tmp_path, tissue, lesion, window):
    data = open_dataset(write_ct(tmp_path, tissue=tissue, lesion=lesion))
    assert draw_plan(data).window == window
    assert draw_plan(data, window=[0, 1]).window == [0, 1]


@pytest.mark.parametrize("exclusive", [False, True])
def test_only_a_label_maps_classes_exclude_each_other(exclusive):
    probabilities = np.random.default_rng(0).random((3, 16, 16), np.float32)
    plan = Plan(grid=(16, 16), channels=1, exclusive=exclusive)
    masks = plan.masks(probabilities, Scan(np.zeros((50, 70), np.uint8)), fill_holes=True)
    assert masks.sum(0).max() == (1 if exclusive else 3)


@pytest.mark.parametrize("shape", [(64, 64), (100, 173), (65, 300)])
def test_tiles_blend_as_in_monais_sliding_window(shape):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 9, padding=4), torch.nn.InstanceNorm2d(3))
    network, view = network.requires_grad_(False), torch.rand(2, *shape)
    ours = blend_tiles(
        view.numpy(), (64, 64), lambda tiles: network(torch.tensor(tiles)).numpy(), batch_size=3
    )
    theirs = sliding_window_inference(view[None], (64, 64), 3, network, OVERLAP, "gaussian", SIGMA)
    np.testing.assert_allclose(ours, theirs[0], atol=1e-4)
