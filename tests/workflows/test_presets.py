import pytest
import torch
from monai.bundle import ConfigParser

from monai_shapes import Plan
from tests.commands import TRAIN


def first_step_sizes(**overrides):
    """Adam's first step moves each weight by the learning rate, whatever the gradient's size."""
    parser = ConfigParser()
    parser.read_config(TRAIN)
    fixed = {"channels": 1, "structures": ["lesion"], "pretrained": False, "network": "@network_def"}
    fixed["plan"] = Plan(grid=(64, 64), channels=1)
    parser.update(fixed | {"optimizer#weight_decay": 0} | overrides)
    network, optimizer = (parser.get_parsed_content(name) for name in ("network", "optimizer"))
    before = {name: weight.detach().clone() for name, weight in network.named_parameters()}
    for weight in network.parameters():
        weight.grad = torch.ones_like(weight)
    optimizer.step()
    steps = {"encoder": [], "decoder": [], "head": []}
    for name, weight in network.named_parameters():
        steps[name.split(".")[0]].append((before[name] - weight).mean().item())
    return steps, len(optimizer.param_groups)


@pytest.mark.parametrize(
    ("overrides", "encoder", "others", "groups"),
    [
        ({}, 1e-3, 1e-3, 1),  # Checkpoints of stopped runs hold one group.
        ({"optimizer#lr": 0.02}, 0.02, 0.02, 1),
        ({"preset": "large"}, 1e-4, 1e-3, 2),
        ({"preset": "large", "encoder": "test_resnet", "lr": 0.02}, 2e-3, 0.02, 2),
    ],
)
def test_the_encoder_learns_at_the_presets_share_of_the_rate(overrides, encoder, others, groups):
    steps, group_count = first_step_sizes(**overrides)
    for part, rate in {"encoder": encoder, "decoder": others, "head": others}.items():
        assert (min(steps[part]), max(steps[part])) == pytest.approx((rate, rate), rel=0.02)
    assert group_count == groups
