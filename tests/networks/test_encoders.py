"""Transformers as encoders, and which preset an encoder or its weights imply."""

import sys
from contextlib import chdir

import pytest
import timm
import torch

import monai_shapes
from monai_shapes import HBSNUNet, InputError, LHMCFNet, PyramidUNet, open_dataset, write_phantoms
from monai_shapes.bundle.config import Config
from monai_shapes.training.recipe import settled
from tests.commands import TRAIN, shell
from tests.data.drawn import vessels, write


@pytest.mark.parametrize("full_resolution", [False, True])
@pytest.mark.parametrize(
    ("network", "encoder"),
    [
        (PyramidUNet, "test_vit"),
        (PyramidUNet, "swin_tiny_patch4_window7_224"),
        (HBSNUNet, "test_vit"),
        (LHMCFNet, "test_vit"),
    ],
)
def test_a_transformer_takes_any_channels_and_grid(network, encoder, full_resolution):
    model = network(
        in_channels=2, out_channels=3, pretrained=False, encoder=encoder, full_resolution=full_resolution
    )
    assert model.eval()(torch.rand(1, 2, 64, 96)).shape == (1, 3, 64, 96)


def test_the_tokens_are_timms_own():
    encoder = PyramidUNet(in_channels=3, out_channels=1, pretrained=False, encoder="test_vit").encoder.eval()
    image = torch.rand(1, 3, 64, 96)
    torch.testing.assert_close(encoder.tokens(image, 24)[-1], encoder.stages.forward_features(image)[:, -24:])


def test_an_encoder_that_cannot_serve_is_not_blamed_on_the_download():
    with pytest.raises(InputError, match="cannot serve"):
        PyramidUNet(in_channels=1, out_channels=1, encoder="pit_ti_224")


def preset_of(data, **options):
    return settled(Config.read(TRAIN).with_options(options).updated({"data": open_dataset(data)}), {}).given(
        "preset"
    )


def test_auto_follows_the_data_the_encoder_and_the_weights(tmp_path):
    blobs = write_phantoms(tmp_path / "blobs", count=5)
    for name in ("test_vit", "test_resnet"):
        torch.save(timm.create_model(name).state_dict(), tmp_path / f"{name}.pt")
    assert preset_of(blobs) == "foundation"
    assert preset_of(write(tmp_path / "vessels", vessels)) == "compact"
    assert preset_of(blobs, pretrained=False) == preset_of(blobs, encoder="resnet18") == "compact"
    assert preset_of(blobs, encoder="test_vit") == "foundation"
    assert preset_of(blobs, pretrained=str(tmp_path / "test_vit.pt")) == "foundation"
    assert preset_of(blobs, pretrained=str(tmp_path / "test_resnet.pt")) == "compact"


def test_a_vit_from_a_file_trains_and_its_bundle_implies_its_network(tmp_path):
    torch.save(weights := timm.create_model("test_vit").state_dict(), tmp_path / "vit.pt")
    options = {
        "dataset_dir": write_phantoms(tmp_path / "data", count=6, colour=True),
        "fold": "none",
        "epochs": 2,
    }
    with chdir(tmp_path):
        monai_shapes.cross_validate(
            output_dir="a", encoder="test_vit", pretrained="vit.pt", image_size=64, **options
        )
        monai_shapes.cross_validate(output_dir="b", init_from="a", image_size=64, **options)
    trained = torch.load(tmp_path / "b/bundle/models/model.pt")
    frozen, learning = (f"blocks.{index}.attn.qkv.weight" for index in (0, 5))
    assert torch.equal(trained[f"encoder.stages.{frozen}"], weights[frozen])
    assert 0 < (trained[f"encoder.stages.{learning}"] - weights[learning]).abs().max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["test_efficientnet", "test_vit"])
def test_ckpt_export_gives_torchscript_with_the_same_logits(tmp_path, encoder):
    options = {"encoder": encoder, "pretrained": False, "image_size": 64, "epochs": 1, "fold": "none"}
    with chdir(tmp_path):
        run = monai_shapes.cross_validate(write_phantoms("data", count=4), output_dir="run", **options)
    words = ["--ckpt_file", "models/model.pt", "--meta_file", "configs/metadata.json"]
    words += ["--config_file", "configs/inference.yaml", "--filepath", "model.ts"]
    shell([sys.executable, "-m", "monai.bundle", "ckpt_export", "network_def", *words], run.folder / "bundle")
    network = Config.read(run.folder / "bundle/configs/inference.yaml").build("network_def").eval()
    network.load_state_dict(torch.load(run.folder / "bundle/models/model.pt"))
    image = torch.rand(2, 1, 64, 64)
    torch.testing.assert_close(torch.jit.load(run.folder / "bundle/model.ts").eval()(image), network(image))
