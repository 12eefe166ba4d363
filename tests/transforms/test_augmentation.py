import numpy as np
import pytest
import torch

from monai_shapes import BatchAugmentation, InputError, conformal_warp

SAME_TONES = {f"max_{name}": 1 for name in ("gamma", "contrast", "brightness", "saturation", "tint")}
SAME_PLACE = {"conformal_prob": 0, "max_rotation": 0, "max_shift": 0, "max_scale": 1, "max_aspect": 1}


def augmentation(**options):
    return BatchAugmentation(**options).set_random_state(0)


def ramps(count, height=32, width=32):
    """Channel 0 rises with x and channel 1 with y, at one slope. Two structures overlap; a third is empty."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    image = (0.2 + 0.6 * torch.stack([x, y]) / max(height, width)).repeat(count, 1, 1, 1)
    return {"image": image, "label": torch.cat([image > 0.49, image[:, :1] > 1], dim=1).float()}


def jacobians(image):
    """(B, 2, 2) at the centre of augmented ramps: source x, y by output x, y."""
    row, column = image.shape[2] // 2, image.shape[3] // 2
    patch = image[:, :, row - 1 : row + 1, column - 1 : column + 1] * max(image.shape[2:]) / 0.6
    return torch.stack([patch.diff(dim=3).mean((2, 3)), patch.diff(dim=2).mean((2, 3))], dim=2)


def degrees_turned(jacobian):
    """The rotation of the polar decomposition."""
    (a, b), (c, d) = jacobian.permute(1, 2, 0)
    return torch.atan2(b - c, a + d).rad2deg()


def test_with_everything_off_nothing_changes():
    batch = ramps(2, 20, 30)
    torch.testing.assert_close(augmentation(**SAME_TONES, **SAME_PLACE)(batch), batch)


def test_labels_follow_the_image_and_stay_0_or_1():
    batch = ramps(16, 64, 64)
    result = augmentation(mirror=True, max_rotation=180, **SAME_TONES)(batch)
    assert result["label"].unique().tolist() == [0, 1]
    assert (result["label"] != batch["label"]).float().mean() > 0.2
    assert ((result["image"] > 0.49) != result["label"][:, :2]).float().mean() < 0.01
    assert not result["label"][:, 2].any()


def test_its_warp_is_the_conformal_warp_with_no_dark_edge():
    augment, batch = augmentation(**SAME_TONES, **SAME_PLACE | {"conformal_prob": 0.5}), ramps(8, 24, 40)
    result, moves = augment(batch), augment.moves
    assert 0 < moves.warped.sum() < 8
    torch.testing.assert_close(result["image"], conformal_warp(batch["image"], moves.alpha * moves.warped, 0))


@pytest.mark.parametrize(("mirror", "share"), [(False, 0), (True, pytest.approx(0.5, abs=0.1))])
def test_samples_are_flipped_only_when_asked(mirror, share):
    result = augmentation(mirror=mirror, max_rotation=180, **SAME_TONES)(ramps(300))
    assert (jacobians(result["image"]).det() < 0).float().mean().item() == share


@pytest.mark.parametrize("conformal_prob", [0, 1])
@pytest.mark.parametrize("limit", [0, 15, 180])
def test_max_rotation_bounds_the_whole_turn(limit, conformal_prob):
    result = augmentation(max_rotation=limit, conformal_prob=conformal_prob, **SAME_TONES)(ramps(300))
    turns = degrees_turned(jacobians(result["image"]))
    assert turns.abs().max() < limit + 0.3  # f⁻¹ itself turns by up to |α|⁴/2 radians
    assert min(turns.max(), -turns.min()) > 0.9 * limit - 0.3


def test_a_turn_is_rigid_on_a_rectangle():
    result = augmentation(**SAME_TONES, **SAME_PLACE | {"max_rotation": 180})(ramps(8, 20, 50))
    jacobian = jacobians(result["image"])
    torch.testing.assert_close(jacobian @ jacobian.mT, torch.eye(2).expand(8, 2, 2), atol=1e-3, rtol=0)


def test_scale_and_shift_fill_their_bounds():
    image = augmentation(**SAME_TONES, **SAME_PLACE | {"max_scale": 1.5})(ramps(300))["image"]
    np.testing.assert_allclose(jacobians(image).det().sqrt().aminmax(), [1 / 1.5, 1.5], atol=0.02)
    image = augmentation(**SAME_TONES, **SAME_PLACE | {"max_shift": 0.1})(ramps(300))["image"]
    np.testing.assert_allclose(((image[:, :, 16, 16] - 0.5) / 0.6).aminmax(), [-0.1, 0.1], atol=0.003)


@pytest.mark.parametrize("option", SAME_TONES)
def test_each_tone_changes_the_image_within_range_and_not_the_label(option):
    image = torch.rand(8, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    batch = {"image": image.clone(), "label": (image > 0.5).float()}
    result = augmentation(**SAME_PLACE, **SAME_TONES | {option: 2})(batch)
    assert (result["image"] - image).abs().mean() > 0.01
    assert 0 <= result["image"].min() <= result["image"].max() <= 1
    assert torch.equal(result["label"], batch["label"])
    assert torch.equal(batch["image"], image)


def test_the_seed_alone_decides_even_under_autocast():
    first = augmentation()(ramps(4))
    torch_state = torch.get_rng_state()
    with torch.autocast("cpu"):
        torch.testing.assert_close(augmentation()(ramps(4)), first, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert not torch.equal(augmentation().set_random_state(1)(ramps(4))["image"], first["image"])


def test_it_never_reads_a_value_back_from_the_device():
    batch = {
        "image": torch.empty(8, 3, 16, 16, device="meta"),
        "label": torch.empty(8, 2, 16, 16, device="meta"),
    }
    result = augmentation()(batch)  # a meta tensor has no values, so any read would raise
    assert [(value.is_meta, value.shape) for value in result.values()] == [
        (True, v.shape) for v in batch.values()
    ]


@pytest.mark.parametrize(
    "option", [{"mirror": "false"}, {"conformal_alpha": 1}, {"conformal_prob": 50}, {"max_scale": 0.2}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        BatchAugmentation(**option)


def test_a_label_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"\(2, 3, 8, 8\)"):
        augmentation()({"image": ramps(2)["image"], "label": ramps(2, 8, 8)["label"]})


def test_a_warp_has_a_rotation_of_its_own():
    options = (
        SAME_TONES | SAME_PLACE | {"conformal_prob": 0.5, "conformal_alpha": 0, "conformal_rotation": 90}
    )
    augment = augmentation(**options)
    angles = degrees_turned(jacobians(augment(ramps(64))["image"])).abs()
    assert angles[~augment.moves.warped].max() < 0.1
    assert 70 < angles[augment.moves.warped].max() <= 90
