import numpy as np
import pytest
import torch

from monai_shapes.errors import InputError
from monai_shapes.geometry.signature import harmonic_beltrami_signature
from monai_shapes.losses.hbsn_training import HBSNTrainingLoss
from monai_shapes.networks.hbsn import HBSN
from monai_shapes.networks.hbsn_parts import Backbone
from monai_shapes.networks.hbsn_unet import HBSNUNet
from monai_shapes.training.signature.optimizer import orthogonalise
from monai_shapes.transforms.random_shape import fixed_shapes
from scripts.studies.signature_accuracy import network_errors, real_masks, soft_ellipse


@pytest.mark.parametrize(
    ("down", "up", "count"),
    [
        ([8, 8, 16, 32, 64, 128], [128, 64, 32, 16, 8], 454_962),
        ([8, 8, 16, 32, 64], [64, 32, 16, 8], 114_162),
        ([8, 8, 16, 32, 64, 128, 256], [256, 128, 64, 32, 16, 8], 1_816_498),
        ([8, 16, 32, 64, 128, 256], [256, 128, 64, 32, 16], 1_813_434),
        ([8, 8, 8, 16, 32, 64], [64, 32, 16, 8, 8], 116_854),
        ([8, 8, 16, 32, 64, 256], [256, 64, 32, 16, 8], 1_033_074),
        ([8, 8, 16, 32, 64, 128], [128, 64, 32, 16, 8, 8], 456_470),
    ],
)
def test_backbones_have_the_parameter_counts_of_table_1(down, up, count):
    assert sum(weight.numel() for weight in Backbone(down, up).parameters()) == count
    assert HBSN(False, down=down, up=up).eval()(soft_ellipse(2)).shape == (1, 2, 128, 128)


@pytest.mark.parametrize(
    "options", [{}, {"pre_stn": False}, {"post_stn": False}, {"guided": False, "view_size": 256}]
)
def test_eq_13_reaches_every_weight_of_every_variant(options):
    torch.manual_seed(0)
    network, masks = HBSN(False, **options), torch.stack([s["label"] for s in fixed_shapes(2)]).float()
    optimizer = torch.optim.Adam(network.parameters())
    # The last layers start at zero, so it takes some steps for gradients to pass them.
    for _ in range(3):
        optimizer.zero_grad()
        HBSNTrainingLoss(network)(network.field(masks), masks).backward()
        optimizer.step()
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []


def test_answering_zero_costs_half_the_mean_square_of_the_signature():
    network, mask = HBSN(False, post_stn=False).eval(), soft_ellipse(3)
    expected = harmonic_beltrami_signature(mask).square().sum().item() / (2 * 7845)
    assert HBSNTrainingLoss(network)(network.field(mask), mask).item() == pytest.approx(expected, rel=1e-3)


def test_the_shipped_weights_predict_unseen_shapes():
    network = HBSN()
    errors = [network_errors(network, s["image"][None], s["label"][None]) for s in fixed_shapes(48, seed=2)]
    assert np.median([error["paper's measure"] for error in errors]) < 0.0031
    assert np.mean([error["at the best turn"] for error in errors]) < 0.0031


@pytest.mark.parametrize("name", ["busi", "kvasir"])
def test_the_shipped_weights_get_the_mean_modulus_of_real_lesions(real_data, name):
    network = HBSN()
    errors = [network_errors(network, mask, mask) for mask in real_masks(real_data, name, every=60)]
    assert np.mean([error["error of mean |B|"] for error in errors]) < 0.03


def test_outputs_lie_in_the_unit_disc_even_for_empty_and_full_masks():
    signatures = HBSN()(torch.cat([soft_ellipse(9), torch.zeros(1, 1, 256, 256), torch.ones(1, 1, 256, 256)]))
    assert signatures.norm(dim=1).max() <= 1
    assert signatures[0].norm(dim=0).count_nonzero() == 7845


@pytest.mark.parametrize("options", [{"view_size": 256}, {"guided": False}, {"pre_stn": False}])
def test_the_shipped_weights_are_refused_for_another_network(options):
    with pytest.raises(InputError, match="pretrained=False"):
        HBSN(**options)


def test_an_orthogonalised_update_has_singular_values_near_one():
    update = torch.randn(8, 8, 3, 3, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(
        orthogonalise(update * torch.logspace(0, -1.5, 8).view(8, 1, 1, 1)).flatten(1)
    )
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoder": None, "widths": [4, 8, 16, 32]},
        {"architecture": "deeplabv3", "encoder": "mobilenetv3_large_100.ra_in1k", "widths": [32]},
    ],
)
def test_segmenters_keep_the_size_and_train_every_weight(options):
    network = HBSNUNet(in_channels=3, out_channels=2, pretrained=False, **options)
    logits = network(torch.rand(2, 3, 64, 96))
    logits.square().mean().backward()
    assert logits.shape == (2, 2, 64, 96)
    assert all(weight.grad is not None for weight in network.parameters())
