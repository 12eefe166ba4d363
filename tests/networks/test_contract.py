"""What the workflow and MONAI Label expect of every segmentation network."""

import copy

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, list_data_collate

from monai_shapes import InputError, MixedPrecisionInferer, Plan
from monai_shapes.bundle.config import Config
from monai_shapes.data.formats.grids import resize
from monai_shapes.data.phantoms import draw_phantom
from tests.commands import BUNDLES, SEGMENTERS

TRANSFORMERS = [
    (name, {"preset": "foundation", "encoder": "test_vit"}) for name in SEGMENTERS if name != "spgnet"
]


def build(name, channels, structures, *, fine=False, **options):
    options |= {
        "pretrained": False,
        "channels": channels,
        "structures": ["s"] * structures,
        "shape_loss": "exact",
    }
    options["plan"] = Plan(grid=(64, 64), channels=channels, fine=fine)
    parser = Config.read(BUNDLES / name / "configs" / "train.yaml").updated(options).parser()
    return parser.get_parsed_content("network_def"), parser.get_parsed_content("loss")


def phantom_labels(structures, size):
    drawn = [draw_phantom(np.random.default_rng(seed), structures=structures)[1] for seed in range(6)]
    return np.array([[resize(mask.view(np.uint8), size) for mask in masks] for masks in drawn])


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in SEGMENTERS), *TRANSFORMERS], ids=str)
@pytest.mark.parametrize(
    ("channels", "structures", "precision", "fine", "size"),
    [
        (1, 1, "float32", False, (64, 96)),
        (3, 2, "bfloat16", False, (64, 64)),
        (5, 1, "float32", True, (64, 64)),
    ],
    ids=["grey", "colour", "fine"],
)
def test_a_network_trains_predicts_and_reloads(name, options, channels, structures, precision, fine, size):
    torch.manual_seed(0)
    labels, images = phantom_labels(structures, size), torch.rand(2, channels, *size)
    network, loss = build(name, channels, structures, fine=fine, **options)
    network.fit(labels)
    network.to(memory_format=torch.channels_last)
    loss(MixedPrecisionInferer(precision)(images, network), torch.tensor(labels[:2]).float()).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []
    assert max(weight.grad.abs().max() for weight in network.parameters()) < 1e3

    fresh, _ = build(name, channels, structures, fine=fine, **options)
    fresh.load_state_dict(network.state_dict())
    with torch.no_grad():
        logits = network.eval()(images)
        assert logits.shape == (2, structures, *size)
        torch.testing.assert_close(copy.deepcopy(fresh).eval()(images[:1]), logits[:1], atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="do not fit"):
        fresh.load_state_dict({"other": torch.zeros(1)}, strict=False)


@pytest.mark.parametrize("name", SEGMENTERS)
def test_ignored_pixels_get_no_gradient_and_cost_nothing(name):
    torch.manual_seed(0)
    labels = phantom_labels(1, 64)
    network, loss = build(name, 1, 1)
    network.fit(labels)
    label = torch.tensor(labels[:2]).float()
    label[..., :30] = -1
    outputs = network(torch.rand(2, 1, 64, 64))
    named = outputs if isinstance(outputs, dict) else {"logits": outputs}
    logits = named.get("stage_logits", named["logits"])
    [gradient] = torch.autograd.grad(loss(outputs, label), logits)
    assert not gradient[..., :30].any()
    assert gradient[..., 30:].any()


def test_spgnets_pose_regressor_stays_in_float32_on_a_map_of_one_pixel():
    network, _ = build("spgnet", 1, 1)
    seen = []
    network.contour_head.regressor[6].register_forward_hook(
        lambda _, inputs, output: seen.append((inputs[0], output))
    )
    MixedPrecisionInferer("bfloat16")(torch.rand(2, 1, 128, 128), network)
    assert [(given.shape[2:], output.dtype) for given, output in seen] == [((1, 1), torch.float32)]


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
