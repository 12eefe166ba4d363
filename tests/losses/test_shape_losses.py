import pytest
import torch
import torch.nn.functional as F
from monai.data import MetaTensor

from monai_shapes.errors import InputError
from monai_shapes.losses.dice_bce import DiceBCELoss
from monai_shapes.losses.shape import ExactHBSLoss, HBSNLoss
from monai_shapes.losses.with_shape import WithShapeLoss
from monai_shapes.metrics.signature_distance import signature_distance
from scripts.studies.signature_accuracy import ellipse_signature, soft_ellipse

both_losses = pytest.mark.parametrize("kind", [ExactHBSLoss, HBSNLoss])


def oval(ratio, size=64, **options):
    return soft_ellipse(ratio, size=size, **options)


@both_losses
@pytest.mark.parametrize("size", [64, 160, 256, 1100])
def test_a_disc_against_an_ellipse_costs_the_closed_form_at_any_size(kind, size):
    expected = ellipse_signature(2).abs().square().mean().item() / 2
    prediction, target = (F.pad(oval(ratio, size), (0, 30)) for ratio in (1, 2))
    assert kind()(prediction, target.round()).item() == pytest.approx(expected, rel=0.15)


@both_losses
def test_size_and_direction_cost_little_and_equal_masks_nothing(kind):
    assert kind()(oval(2, 128, radius=0.2, turn=1), oval(2, 128)) < 1e-3
    assert kind()(oval(2), oval(2)) < 1e-10


@both_losses
def test_the_loss_is_continuous_through_a_disc_where_eq_3_jumps(kind):
    predictions = torch.cat([oval(ratio) for ratio in (0.99, 0.999, 1.001, 1.01)])
    losses = kind(reduction="none")(predictions, oval(1.5).expand_as(predictions))
    assert (losses[1] - losses[2]).abs() < 0.02 * losses.mean()
    assert losses.max() - losses.min() < 0.15 * losses.mean()


@both_losses
def test_descent_on_the_loss_alone_moves_a_disc_toward_the_target_shape(kind):
    start, target = oval(1.05, radius=0.25), oval(2, turn=0.3).round()
    logits = F.avg_pool2d(start.logit(0.02), 4).requires_grad_()
    loss, optimizer = kind(sigmoid=True), torch.optim.Adam([logits], lr=0.2)
    for _ in range(40):
        optimizer.zero_grad()
        prediction = F.interpolate(logits, 64, mode="bilinear")
        loss(prediction, target).backward()
        optimizer.step()
    masks, truth = torch.cat([start > 0.5, prediction > 0])[:, 0].numpy(), target[0, 0].bool().numpy()
    before, after = (signature_distance(mask, truth) for mask in masks)
    assert after < 0.6 * before


@both_losses
@pytest.mark.parametrize("spread", [0, 1e-4, 1, 100])
def test_empty_and_noisy_predictions_stay_finite_under_mixed_precision(kind, spread):
    noise = torch.randn(2, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    logits = (spread * noise).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = kind(sigmoid=True)(logits, oval(2).round().expand_as(logits))
    loss.backward()
    assert 0 <= loss < 2
    assert logits.grad.isfinite().all()


@both_losses
def test_mixed_precision_and_metadata_change_little(kind):
    with torch.autocast("cpu", torch.bfloat16):
        mixed = kind()(MetaTensor(oval(1.2).bfloat16()), MetaTensor(oval(2).round()))
    assert mixed.item() == pytest.approx(kind()(oval(1.2), oval(2).round()).item(), rel=0.05)


@both_losses
def test_only_a_target_of_one_simply_connected_shape_counts(kind):
    whole = oval(2).round()
    ring, halves = whole - oval(2, radius=0.2).round(), whole * (torch.arange(64) != 32)
    targets = torch.cat([whole, 0 * whole, ring, halves], 1)
    predictions = oval(1.1).repeat(1, 4, 1, 1).requires_grad_()
    losses = kind(reduction="none")(predictions, targets)
    losses.sum().backward()
    assert (
        (losses > 0).tolist() == predictions.grad.flatten(2).any(2).tolist() == [[True, False, False, False]]
    )
    assert kind(reduction="sum")(predictions, targets) == 4 * kind()(predictions, targets) == losses.sum()


def test_softmax_on_a_label_map_equals_the_foreground_channel():
    logits, target = oval(1.2).logit(1e-4), oval(2).round()
    loss = ExactHBSLoss(softmax=True, to_onehot_y=True, include_background=False)
    expected = ExactHBSLoss(sigmoid=True)(logits, target).item()
    assert loss(torch.cat([0 * logits, logits], 1), target.long()).item() == pytest.approx(expected, rel=1e-3)


def test_logits_without_an_activation_and_unequal_shapes_are_refused():
    with pytest.raises(InputError, match="sigmoid"):
        ExactHBSLoss()(oval(1) - 0.5, oval(2))
    with pytest.raises(InputError, match="target is"):
        ExactHBSLoss()(oval(1), oval(2, 32))


def test_the_network_stays_frozen_in_eval_mode_and_out_of_checkpoints():
    loss, random_state = WithShapeLoss(DiceBCELoss(), shape_loss="hbsn").train(), torch.get_rng_state()
    loss(oval(1).logit(1e-4).requires_grad_(), oval(2).round()).backward()
    network = loss.train().shape_loss.network
    assert not loss.state_dict()
    assert not any(module.training for module in network.modules())
    assert all(weight.grad is None for weight in network.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)


def test_eq_14_adds_the_weighted_shape_term_to_a_loss_on_any_outputs():
    logits, target = oval(1).logit(1e-4), oval(2).round()
    loss = WithShapeLoss(lambda outputs, _: outputs["other"], shape_loss="exact", shape_weight=0.5)
    assert loss({"logits": logits, "other": 3}, target) == 3 + 0.5 * ExactHBSLoss(sigmoid=True)(
        logits, target
    )
    assert WithShapeLoss(DiceBCELoss())(logits, target) == DiceBCELoss()(logits, target)
    with pytest.raises(InputError, match="shape_loss"):
        WithShapeLoss(DiceBCELoss(), shape_loss="HBSN")


def test_a_faint_prediction_pulls_no_harder_than_a_confident_one():
    faint, confident = (0.5 + gain * (oval(1.2) - 0.5) for gain in (0.1, 1))
    for prediction in (faint, confident):
        ExactHBSLoss()(prediction.requires_grad_(), oval(2).round()).backward()
    assert 0 < faint.grad.norm() < 1.3 * confident.grad.norm()
