import pytest
import torch

from monai_shapes import DiceBCELoss, SPGNet, SPGNetLoss, WithShapeLoss
from monai_shapes.losses.shares import WARM_UP


def ellipse(width, height):
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, 64)] * 2, indexing="ij")
    return (1 - (x / width) ** 2 - (y / height) ** 2)[None, None]


def share_of_added(total, main, at):
    whole, own = (torch.autograd.grad(loss, at, retain_graph=True)[0] for loss in (total, main))
    return ((whole - own).norm() / ((whole - own).norm() + own.norm())).item()


@pytest.mark.parametrize("kind", ["hbsn", "exact"])
@pytest.mark.parametrize(("progress", "expected"), [(1, 0.3), (WARM_UP / 2, 0.15), (0, 0)])
def test_a_shape_loss_has_its_share_of_the_gradient(kind, progress, expected):
    logits, label = (5 * ellipse(0.7, 0.4)).requires_grad_(), (ellipse(0.5, 0.5) > 0).float()
    loss = WithShapeLoss(DiceBCELoss(), shape_loss=kind, shape_share=0.3)
    loss.share.progress = progress
    assert share_of_added(loss(logits, label), loss.loss(logits, label), logits) == pytest.approx(
        expected, abs=1e-3
    )


def test_a_shape_loss_with_nothing_to_say_adds_nothing():
    logits, label = torch.full((1, 1, 64, 64), -3.0, requires_grad=True), (ellipse(0.5, 0.5) > 0).float()
    loss = WithShapeLoss(DiceBCELoss(), shape_loss="exact", shape_share=0.3)
    assert share_of_added(loss(logits, label), loss.loss(logits, label), logits) == 0


def test_spgnets_contour_has_its_share_of_the_encoders_gradient():
    torch.manual_seed(0)
    labels = (torch.cat([ellipse(0.3 + 0.1 * k, 0.5) for k in range(4)]) > 0).float()
    network = SPGNet(in_channels=1, out_channels=1, pretrained=False, variant="lrm1")
    network.fit(labels.byte().numpy())
    for weight in network.contour_head.parameters():  # Its last layers start at zero, and pass no gradient.
        torch.nn.init.normal_(weight, std=0.05)
    outputs, loss = network(labels), SPGNetLoss(contour_share=0.2)
    main = loss.segmentation(outputs["logits"], labels)
    assert share_of_added(loss(outputs, labels), main, outputs["shared"].features) == pytest.approx(
        0.2, abs=1e-3
    )


def test_ignored_pixels_get_no_gradient_and_change_no_loss():
    logits, label = (5 * ellipse(0.7, 0.4)).requires_grad_(), (ellipse(0.5, 0.5) > 0).float()
    label[..., :10] = -1
    loss = WithShapeLoss(DiceBCELoss(), shape_loss="exact")
    loss(logits, label).backward()
    assert not logits.grad[..., :10].any()
    assert loss(logits + 9 * (label < 0), label) == loss(logits, label)
