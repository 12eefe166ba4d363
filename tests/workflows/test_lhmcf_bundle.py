from pathlib import Path

import pytest
import torch
from monai.bundle import ConfigParser
from torch.utils.flop_counter import FlopCounterMode

from monai_shapes import Plan

CONFIGS = Path(__file__).parents[2] / "bundles" / "lhmcf_net" / "configs"
PAPER_GFLOP = 234.31


def parser_for(config="train.yaml", **overrides):
    parser = ConfigParser()
    parser.read_config(CONFIGS / config)
    parser.update({"channels": 3, "structures": ["lesion"], "pretrained": False} | overrides)
    parser["plan"] = Plan(grid=(64, 64), channels=3)
    return parser


def cost(preset):
    """Millions of parameters, and GFLOP for one image."""
    parser = parser_for(preset=preset)
    size = parser.get_parsed_content("recipe")["image_size"]
    network = parser.get_parsed_content("network_def").eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, size, size))
    return sum(p.numel() for p in network.parameters()) / 1e6, counter.get_total_flops() / 1e9


@pytest.mark.slow
def test_the_paper_preset_has_the_published_cost():
    assert cost("paper") == (pytest.approx(36.69, rel=0.001), pytest.approx(PAPER_GFLOP, rel=0.01))


def test_the_compact_preset_needs_under_a_tenth_of_the_papers_work():
    assert cost("compact")[1] < PAPER_GFLOP / 10


def test_the_untrained_inference_config_holds_the_compact_network():
    trained, served = (
        parser_for(name).get_parsed_content("network_def") for name in ("train.yaml", "inference.yaml")
    )
    served.load_state_dict(trained.state_dict())
    image = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(served(image), trained(image))


@pytest.mark.parametrize(
    ("override", "parameter"),
    [
        ({"hyperbolic": False}, "stages.0.latents.beta"),
        ({"damping": 0}, "stages.0.latents.beta"),
        ({"deep_prior": False}, "stages.0.denoiser.guide.bias"),
        ({"mean_evolution": False}, "stages.0.mean_evolution.latent_gate"),
        ({"stages": 1}, "stages.1.latent_time_step"),
        ({"initial_velocity": "curvature"}, "initial_velocity.latent_gamma"),
    ],
    ids=str,
)
def test_an_ablation_is_one_override(override, parameter):
    full, ablated = (
        parser_for(encoder="test_resnet", **options).get_parsed_content("network_def").state_dict().keys()
        for options in ({}, override)
    )
    assert parameter in full ^ ablated


@pytest.mark.slow
def test_a_training_step_of_the_paper_preset_lowers_the_loss():
    torch.manual_seed(0)
    parser = parser_for(preset="paper", network="@network_def")
    network, loss, optimizer = map(parser.get_parsed_content, ("network", "loss", "optimizer"))
    label = torch.zeros(1, 1, 256, 256)
    label[..., 60:160, 90:200] = 1
    image = (label + torch.rand(1, 3, 256, 256)) / 2
    before = loss(network(image), label)
    before.backward()
    optimizer.step()
    with torch.no_grad():
        assert loss(network(image), label) < before
