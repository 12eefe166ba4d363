"""What the workflow and MONAI Label expect of every segmentation network."""

import copy

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, list_data_collate

from monai_shapes import InputError, MixedPrecisionInferer
from monai_shapes.bundle.config import Config
from monai_shapes.data.formats.grids import resize
from monai_shapes.data.phantoms import draw_phantom
from monai_shapes.networks import hardware
from tests.commands import BUNDLES, SEGMENTERS


def build(name, channels, structures):
    options = {
        "pretrained": False,
        "channels": channels,
        "structures": ["s"] * structures,
        "shape_loss": "exact",
    }
    parser = Config.read(BUNDLES / name / "configs" / "train.yaml").updated(options).parser()
    return parser.get_parsed_content("network_def"), parser.get_parsed_content("loss")


@pytest.mark.parametrize("name", SEGMENTERS)
@pytest.mark.parametrize(("channels", "structures", "bfloat16"), [(1, 1, False), (3, 2, True)])
def test_a_network_trains_predicts_and_reloads(name, channels, structures, bfloat16, monkeypatch):
    monkeypatch.setattr(hardware, "has_native_bfloat16", lambda device: bfloat16)
    torch.manual_seed(0)
    drawn = [draw_phantom(np.random.default_rng(seed), structures=structures)[1] for seed in range(6)]
    labels = np.array([[resize(mask.view(np.uint8), 128) for mask in masks] for masks in drawn])
    images = torch.rand(2, channels, 128, 128)
    network, loss = build(name, channels, structures)
    network.fit(labels)
    network.to(memory_format=torch.channels_last)
    loss(MixedPrecisionInferer()(images, network), torch.tensor(labels[:2]).float()).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters() if weight.grad is not None)

    fresh, _ = build(name, channels, structures)
    fresh.load_state_dict(network.state_dict())
    with torch.no_grad():
        logits = network.eval()(images)
        assert logits.shape == (2, structures, 128, 128)
        torch.testing.assert_close(copy.deepcopy(fresh).eval()(images[:1]), logits[:1], atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="do not fit"):
        fresh.load_state_dict({"other": torch.zeros(1)}, strict=False)


@pytest.mark.parametrize("name", SEGMENTERS)
def test_a_batch_of_meta_tensors_gives_the_same_loss(name):
    """As MONAI's own loaders make them."""
    _, masks = draw_phantom(np.random.default_rng(0))
    labels = np.stack([resize(masks[0].view(np.uint8), 128), resize(masks[0].T.view(np.uint8), 128)])[:, None]
    network, loss = build(name, 1, 1)
    network.fit(labels)
    plain = torch.tensor(labels).float()
    values = []
    for batch in (plain, list_data_collate([MetaTensor(sample) for sample in plain])):
        torch.manual_seed(0)
        values.append(loss(copy.deepcopy(network)(batch), batch).item())
    assert values[1] == pytest.approx(values[0], rel=1e-4)
