import numpy as np
import pytest
import torch

from monai_shapes.geometry.landmarks import mask_landmarks
from monai_shapes.geometry.polygons import polygon_coverage
from monai_shapes.losses.dice_bce import DiceBCELoss
from monai_shapes.losses.spgnet import SPGNetLoss
from monai_shapes.networks.spgnet.priors import as_points
from monai_shapes.transforms.augmentation import BatchAugmentation

POINTS = 48


def blob(petals):
    axis = (torch.arange(96) + 0.5) / 96
    z = torch.complex(axis - 0.45, axis[:, None] - 0.5)
    return (z.abs() < 0.2 + 0.04 * torch.cos(petals * z.angle() + 1)).float()[None, None]


def targets(label):
    return as_points(mask_landmarks(label.numpy(), POINTS))


def outputs_for(label, contours, class_logits=(0.0, 0.0, 0.0)):
    means = torch.cat([targets(blob(2)), targets(blob(3)), torch.zeros(1, 1, POINTS, 2)], 1)
    return {
        "logits": torch.zeros_like(label),
        "contours": contours,
        "class_logits": torch.tensor(class_logits).expand(len(label), 1, 3),
        "cluster_means": means,
    }


def shape_terms(outputs, label, **weights):
    return (SPGNetLoss(**weights)(outputs, label) - DiceBCELoss()(outputs["logits"], label)).item()


def test_the_loss_sums_each_stage_s_l1_and_the_cross_entropy_of_the_nearest_cluster():
    label = blob(3)
    outputs = outputs_for(label, torch.stack([targets(label) + 0.1, targets(label) - 0.02]), (-2.0, 2.0, 9.0))
    assert shape_terms(outputs, label) == pytest.approx(0.12 + np.log1p(np.exp(-2)), abs=1e-5)


def test_an_absent_structure_adds_no_shape_loss():
    label = torch.cat([blob(2) * 0, blob(2)])
    contours = (targets(blob(2)) + 0.1).repeat(1, 2, 1, 1, 1)
    assert shape_terms(outputs_for(label, contours), label, cluster_weight=0) == pytest.approx(0.1, abs=1e-5)
    assert shape_terms(outputs_for(label[:1], contours[:, :1]), label[:1]) == 0


@pytest.mark.parametrize("axis", [-1, -2])
def test_a_flip_mirrors_the_targets_and_restores_their_direction_and_start(axis):
    mirrored = targets(blob(3))
    mirrored[..., -1 - axis] = 1 - mirrored[..., -1 - axis]
    start = 0 if axis == -1 else POINTS // 2
    expected = mirrored[:, :, (start - torch.arange(POINTS)) % POINTS]
    label = blob(3).flip(axis)
    assert shape_terms(outputs_for(label, expected[None]), label, cluster_weight=0) < 0.003
    assert shape_terms(outputs_for(label, mirrored[None]), label, cluster_weight=0) > 0.1


def test_targets_follow_the_conformal_warp_with_flips_and_turns():
    augment = BatchAugmentation(conformal_prob=1, mirror=True, max_rotation=180).set_random_state(0)
    label = blob(3).repeat(8, 1, 1, 1)
    warped = augment({"image": label, "label": label})["label"]
    points = targets(warped)
    errors = ((polygon_coverage(points, 96, 96) > 0.5) != warped).sum((1, 2, 3))
    assert (errors < 0.02 * warped.sum((1, 2, 3))).all()
    assert (label != warped).sum() > 0.2 * label.sum()

    z = torch.view_as_complex(torch.cat([targets(blob(3)), points]))[:, 0]
    assert (z.conj() * z.roll(-1, 1)).imag.sum(1).sign().unique().numel() == 1, "one direction"
    top, bottom = z.imag.aminmax(dim=1)
    assert (z.imag[:, 0] < top + (bottom - top) / 4).all()
    assert shape_terms(outputs_for(warped, points[None]), warped, cluster_weight=0) == pytest.approx(
        0, abs=1e-6
    )
