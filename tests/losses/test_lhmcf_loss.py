import pytest
import torch

from monai_shapes.losses.dice_bce import DiceBCELoss
from monai_shapes.losses.lhmcf import LHMCFLoss, eikonal_loss, total_variation

RAMP = 0.6 * torch.arange(8.0)[None, :] - 0.8 * torch.arange(8.0)[:, None]  # A signed distance.


@pytest.mark.parametrize(("steepness", "expected"), [(1, 0), (3, 4), (0, 1)])
def test_eikonal_loss_is_the_squared_excess_slope(steepness, expected):
    assert eikonal_loss(steepness * RAMP).item() == pytest.approx(expected, abs=3e-3)


def test_total_variation_sees_a_chequerboard():
    board = (torch.arange(8)[None, :] + torch.arange(8)[:, None]) % 2
    assert total_variation(board.float()).item() == 2


def test_every_stage_counts_and_later_ones_count_more():
    label = (RAMP > 0).float()[None, None]
    phi = torch.stack([steepness * RAMP for steepness in (3, 2, 1)])[None, :, None]
    expected = sum(
        weight / 6 * (DiceBCELoss()(phi[:, k], label) + 0.1 * (steepness - 1) ** 2 + 0.01 * 1.4 * steepness)
        for k, (weight, steepness) in enumerate([(1, 3), (2, 2), (3, 1)])
    )
    torch.testing.assert_close(LHMCFLoss()({"stage_logits": phi, "level_sets": phi}, label), expected)
