import copy
import math

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F

from monai_shapes import InputError, LHMCFLoss, LHMCFNet
from monai_shapes.networks.lhmcf.backbone import dilate
from monai_shapes.networks.lhmcf.region_means import MeanEvolution, Memory, WideAttention, token_weights
from monai_shapes.networks.lhmcf.stage import FlowState
from monai_shapes.networks.lhmcf.velocity import InitialVelocity
from monai_shapes.reports.lhmcf_pictures import lhmcf_pictures

ABLATIONS = [
    {"hyperbolic": False},
    *({"damping": beta} for beta in (0, 0.1, 1, 10)),
    {"deep_prior": False},
    {"mean_evolution": False},
    *({"stages": count} for count in (1, 3, 4)),
    *({"initial_velocity": kind} for kind in ("one", "sine", "curvature")),
    {"heaviside": "arctan"},
]


def small_network(**options):
    torch.manual_seed(0)
    sizes = {"in_channels": 1, "out_channels": 2, "encoder": "test_resnet", "widths": (8, 8, 8, 8)}
    return LHMCFNet(pretrained=False, **sizes | options)


def batch(size=64):
    torch.manual_seed(1)
    images = F.interpolate(torch.rand(2, 1, 4, 4), size=size, mode="bilinear")
    return images, torch.cat([images > 0.6, images < 0.4], dim=1).float()


def disc(radius):
    axis = torch.arange(41.0) - 20
    return (radius - torch.hypot(axis[:, None], axis[None, :]))[None, None]


def radius_of(phi):
    return math.sqrt((F.interpolate(phi, scale_factor=8, mode="bilinear") > 0).sum() / 64 / math.pi)


@pytest.mark.parametrize("options", [{}, *ABLATIONS], ids=str)
def test_every_parameter_of_every_variant_learns(options):
    network, (images, labels) = small_network(**options), batch()
    LHMCFLoss()(network(images), labels).backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert name.startswith("backbone.encoder") or parameter.grad.any(), name


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_every_ablation_changes_the_flow_and_not_its_start(options):
    full, ablated = small_network(), small_network(**options)
    shared = full.state_dict()
    ablated.load_state_dict({name: shared.get(name, own) for name, own in ablated.state_dict().items()})
    ours, theirs = (network(batch()[0])["level_sets"] for network in (full, ablated))
    torch.testing.assert_close(ours[:, 0], theirs[:, 0])
    assert (ours[:, -1] - theirs[:, -1]).abs().max() > 0.01


@pytest.mark.parametrize("start", [8, 12])
def test_the_data_term_pulls_the_contour_towards_the_object(start):
    network = small_network(out_channels=1, features=2, deep_prior=False, mean_evolution=False)
    features = torch.cat([disc(10) > 0, disc(10) <= 0], dim=1).float()
    state = FlowState(disc(start), torch.zeros_like(disc(start)), None)
    for stage in network.stages:
        state = stage(state, network.mask_logits(state.phi), features)
    assert abs(radius_of(state.phi) - 10) < 1.5


@pytest.mark.parametrize("hyperbolic", [True, False])
def test_on_plain_features_a_stage_is_curvature_flow(hyperbolic):
    options = {"hyperbolic": hyperbolic, "damping": 0 if hyperbolic else None}
    network = small_network(out_channels=1, features=1, deep_prior=False, mean_evolution=False, **options)
    stage, phi, features = network.stages[0], disc(10), torch.ones(1, 1, 41, 41)
    moved = stage(FlowState(phi, torch.zeros_like(phi), None), phi, features).phi
    dt, mu = network.scalars()["stage1_dt"], stage.mu(features).mean().item()
    assert moved[0, 0, 20, 30].item() == pytest.approx(-mu / 10 * (dt**2 / 2 if hyperbolic else dt), rel=0.02)


def test_parameters_start_at_the_papers_values():
    scalars = small_network(max_time_step=0.35, stages=1).scalars()
    expected = dict.fromkeys(("beta", "lambda1", "lambda2", "alpha"), 0.6931) | {"dt": 0.0941, "gate": 0.5}
    assert scalars == pytest.approx({f"stage1_{name}": x for name, x in expected.items()}, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("zero", 0), ("one", 1), ("sine", math.sin(30) * math.sin(20)), ("curvature", math.log(2) / 10)],
)
def test_initial_velocities_follow_their_formulas(kind, expected):
    assert InitialVelocity(kind)(disc(10))[0, 0, 20, 30].item() == pytest.approx(expected, rel=0.02)


def test_unlike_tokens_are_masked_and_equal_ones_are_not():
    mean = torch.ones(1, 1)
    weights = token_weights(torch.tensor([[0.0], [0.1], [1.0], [2.0]]), mean)
    assert weights.flatten().tolist() == pytest.approx([0, 0, 1 / (1 + math.e), math.e / (1 + math.e)])
    assert token_weights(torch.ones(4, 1), mean).flatten().tolist() == [0.25] * 4


def test_attention_is_the_sum_of_three_full_width_heads():
    torch.manual_seed(0)
    attention, tokens = WideAttention(4), torch.randn(2, 3, 5, 4)
    expected = attention.merge.bias
    for q, k, v, out in zip(
        *attention.expand.weight.view(3, 3, 4, 4), attention.merge.weight.chunk(3, dim=1), strict=True
    ):
        expected = expected + ((tokens @ q.T) @ (tokens @ k.T).mT / 2).softmax(-1) @ tokens @ v.T @ out.T
    torch.testing.assert_close(attention(tokens), expected)


def test_a_shut_gate_passes_the_coarse_mean_and_the_background_moves_a_tenth():
    evolution = MeanEvolution(2)
    evolution.latent_gate.data.fill_(-30)
    old, new = torch.eye(2).view(2, 1, 1, 2)
    foreground, background, _ = evolution(3 * new, new, Memory(torch.rand(1, 1, 4, 2), old))
    torch.testing.assert_close(foreground, new)
    torch.testing.assert_close(background, (9 * old + new) / math.hypot(9, 1))


@pytest.mark.parametrize("name", ["resnet10t", "resnet26"])
def test_a_dilated_resnet_agrees_with_the_strided_one_where_both_look(name):
    torch.manual_seed(0)
    options = {"features_only": True, "out_indices": (3,), "zero_init_last": False, "avg_down": False}
    strided = timm.create_model(name, **options).eval()
    dilated, image = copy.deepcopy(strided), torch.rand(1, 3, 64, 64)
    dilate([dilated.layer2, dilated.layer3])
    torch.testing.assert_close(dilated(image)[0][..., ::4, ::4], strided(image)[0])


@pytest.mark.parametrize("heaviside", ["logistic", "arctan"])
@pytest.mark.parametrize("level", [-1e4, 0, 1e4])
def test_flat_empty_and_full_level_sets_train_under_mixed_precision(heaviside, level):
    network, (images, labels) = small_network(heaviside=heaviside), batch()
    network.head.weight.data.zero_()
    network.head.bias.data.fill_(level)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(images.to(memory_format=torch.channels_last))
        loss = LHMCFLoss()(outputs, torch.zeros_like(labels))
    loss.backward()
    assert outputs["level_sets"].dtype == torch.float32
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_an_images_logits_do_not_depend_on_its_batch():
    network, (images, _) = small_network().eval(), batch()
    torch.testing.assert_close(network(images)[1:], network(images[1:]), atol=1e-4, rtol=1e-4)


def test_the_readout_is_the_start_of_the_flow():
    network, (images, _) = small_network(), batch()
    stage_logits = network(images)["stage_logits"]
    torch.testing.assert_close(network.readouts(images)["phi0"], stage_logits[:, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"stages": 0},
        {"deep_prior": "false"},
        {"damping": -1},
        {"damping": "1e-1"},
        {"max_time_step": 0},
        {"heaviside": "step"},
        {"initial_velocity": "fast"},
        {"damping": 1, "hyperbolic": False},
        {"widths": (), "encoder": "efficientnet_b0"},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        small_network(**options)


@pytest.mark.parametrize("channels", [1, 3])
def test_pictures_show_each_stages_contour_and_mu_field(channels):
    network = small_network(in_channels=channels, stages=3).eval()
    images = batch()[0].expand(-1, channels, -1, -1)
    contours, weights = lhmcf_pictures(network, images).values()
    assert [len(panel.collections) for panel in contours.axes] == [4 * 2] * 2
    last = F.interpolate(network.stages[2].mu(network.backbone(images)), size=64, mode="bilinear")[0, 1]
    np.testing.assert_allclose(weights.axes[5].images[0].get_array(), last.detach(), atol=1e-6)


def test_noise_disturbs_the_flows_start_in_training_alone():
    images, _ = batch()
    plain, noisy = small_network(), small_network(start_noise=3.0)
    ours, theirs = (network.evolve(network.backbone(images)) for network in (noisy, plain))
    torch.testing.assert_close(ours[0], theirs[0])
    assert (ours[-1] - theirs[-1]).abs().mean() > 0.1
    torch.testing.assert_close(noisy.eval()(images), plain.eval()(images))
