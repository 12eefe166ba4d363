import numpy as np
import pytest
import torch
from torchvision.ops import roi_align

from monai_shapes.errors import InputError
from monai_shapes.geometry.polygons import polygon_coverage, polygon_frame
from monai_shapes.losses.spgnet import SPGNetLoss
from monai_shapes.networks.spgnet.network import VARIANTS, SPGNet
from monai_shapes.networks.spgnet.priors import ShapePriors, apply_pose
from monai_shapes.networks.spgnet.refinement import crop_patches
from monai_shapes.networks.spgnet.segmentation_path import PretrainedPath
from monai_shapes.reports.spgnet_pictures import spgnet_pictures


def ellipses(count, size=64):
    """Labels with two structures."""
    x0, y0, a, b = torch.rand(4, count, 2, 1, 1, generator=torch.Generator().manual_seed(0)) * 0.2
    axis = (torch.arange(size) + 0.5) / size
    return (((axis - 0.4 - x0) / (0.1 + a)) ** 2 + ((axis[:, None] - 0.4 - y0) / (0.1 + b)) ** 2 < 1).float()


def build(**options):
    torch.manual_seed(0)
    return SPGNet(in_channels=1, out_channels=2, pretrained=False, **options)


def fitted(**options):
    network = build(**options)
    network.fit(ellipses(12).byte().numpy())
    return network


def train(network, label, steps):
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(SPGNetLoss()(network(label.mean(1, keepdim=True)), label))
        losses[-1].backward()
        optimizer.step()
    return [loss.item() for loss in losses]


def test_patches_agree_with_roi_align():
    torch.manual_seed(0)
    features, points = torch.rand(1, 3, 32, 32), 0.25 + torch.rand(1, 5, 2) / 2
    boxes = 32 * torch.cat([points[0] - 0.125, points[0] + 0.125], 1)
    expected = roi_align(features, [boxes], 4, sampling_ratio=1, aligned=True).flatten(1)
    torch.testing.assert_close(crop_patches(features, points, side=0.25, samples=4)[0], expected)


def test_the_pose_scales_turns_and_shifts():
    pose = torch.tensor([np.log(2), np.pi / 2, 10, 20]).float()
    torch.testing.assert_close(apply_pose(torch.eye(2), pose), torch.tensor([[10.0, 18], [12, 20]]))


def test_the_asm_gives_the_chosen_cluster_s_mean_plus_its_modes():
    priors = ShapePriors(1, points=16, clusters=2, modes=4)
    priors.fit(ellipses(12).byte().numpy())
    class_logits = torch.full((1, 1, 100), 50.0)
    class_logits[..., 0] = -50
    frame = torch.tensor([0.3, 0.6, 0.2])
    shape = priors(class_logits, torch.tensor([[[2.0, 0, 0, 0]]]), torch.zeros(1, 1, 4), frame)
    expected = priors.means[0, 1] + 2 * priors.modes[0, 1, 0].view(16, 2)
    assert priors.modes[0, 1, 0].any()
    torch.testing.assert_close(shape[0, 0], frame[:2] + 0.2 * expected)


def test_stages_run_in_turn_are_the_timm_encoder():
    path = PretrainedPath("efficientnet_b0", in_channels=3, widths=[8], pretrained=False).eval()
    features = torch.rand(1, 3, 32, 32)
    for stage, expected in zip(path.stages(), path.encoder(features), strict=True):
        features = stage(features)
        assert torch.equal(features, expected)


@pytest.mark.parametrize(("variant", "contours"), list(zip(VARIANTS, [0, 0, 1, 2, 3, 4], strict=True)))
def test_every_parameter_of_every_ablation_learns(variant, contours):
    network, label = fitted(variant=variant, clusters=3, points=16), ellipses(2)
    train(network, label, steps=3)
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert len(network(label[:, :1]).get("contours", [])) == contours
    assert len(network.shape_levels) == (0 if variant == "baseline" else 4)


def test_an_untrained_contour_is_the_prior_at_the_usual_place():
    label = ellipses(1)
    network = build().eval()
    network.fit(label.byte().numpy())
    filled = polygon_coverage(network.contours(label[:, :1]).detach(), 64, 64) > 0.5
    assert (filled != label).sum() < 0.02 * label.sum()
    assert (network.readouts(label[:, :1])["contour"] < 0).all(), "no mask, so no filled contour"


def test_the_compact_contour_starts_on_the_predicted_mask():
    network, label = build().eval(), ellipses(2)
    network.fit(label[:1].byte().numpy())
    network.head.register_forward_hook(lambda *_: 2 * label[1:] - 1)
    areas = polygon_frame(network.contours(label[1:, :1]))[..., 2] ** 2
    torch.testing.assert_close(areas, label[1:].mean((2, 3)))
    inside = network.readouts(label[1:, :1])["contour"] > 0
    assert (inside * label[1:]).sum() > 0.7 * label[1:].sum()


def test_priors_travel_in_the_checkpoint():
    network, fresh, image = fitted().eval(), build().eval(), ellipses(1)[:, :1]
    assert not torch.allclose(fresh.contours(image), network.contours(image))
    fresh.load_state_dict(network.state_dict())
    assert torch.equal(fresh.contours(image), network.contours(image))


def test_a_refit_forgets_and_a_structure_without_masks_gets_a_circle():
    priors, fresh = (ShapePriors(2, points=16, clusters=None, modes=4) for _ in range(2))
    priors.fit(ellipses(12).byte().numpy())
    priors.fit(np.zeros((3, 2, 8, 8), dtype=np.uint8))
    torch.testing.assert_close(priors.state_dict(), fresh.state_dict())


def test_the_mask_alone_skips_the_contour():
    network, calls = build().eval(), []
    network.contour_head.register_forward_hook(lambda *_: calls.append("contour"))
    assert network(torch.rand(1, 1, 64, 96)).shape == (1, 2, 64, 96)
    assert calls == []
    assert network.contours(torch.rand(1, 1, 64, 96)).shape == (1, 2, 64, 2)
    assert calls == ["contour"]


def test_coordinates_keep_full_precision_under_autocast_in_channels_last():
    network, label = fitted().to(memory_format=torch.channels_last), ellipses(2)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(label[:, :1].contiguous(memory_format=torch.channels_last))
        loss = SPGNetLoss()(outputs, label)
    assert loss.isfinite()
    assert outputs["contours"].dtype == torch.float32


def test_pictures_show_each_structure_s_clusters():
    pictures = spgnet_pictures(fitted(clusters=3).eval(), ellipses(2)[:, :1])
    *priors, contours = pictures.values()
    assert [sum(int(axes.get_title()[4:]) for axes in figure.axes[:3]) for figure in priors] == [12, 12]
    assert [len(axes.lines) for axes in contours.axes] == [2, 2]


@pytest.mark.parametrize("option", [{"preset": "big"}, {"variant": "lrm4"}, {"clusters": 101}, {"points": 2}])
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        build(**option)


@pytest.mark.slow
def test_the_paper_preset_has_the_published_size_and_trains():
    network = fitted(preset="paper")
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(76e6, rel=0.02)
    before, after = train(network, ellipses(2), steps=2)
    assert after < before


@torch.no_grad()
def test_the_contour_can_be_the_final_mask():
    image = ellipses(2).mean(1, keepdim=True)
    usual, by_contour = fitted().eval(), fitted(final_mask="contour").eval()
    torch.testing.assert_close(by_contour(image), usual.readouts(image)["contour"])
    torch.testing.assert_close(by_contour.readouts(image)["mask"], usual(image))
    with pytest.raises(InputError, match="final_mask"):
        build(variant="dcm", final_mask="contour")
