import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch, list_data_collate, set_track_meta
from monai.transforms import Compose, Flipd, Invertd, RandFlipd

from monai_shapes import InputError, RandConformal, RandConformald, conformal_warp

KEYS = ("image", "label")


def sample():
    y, x = torch.meshgrid(torch.linspace(-1, 1, 64), torch.linspace(-1, 1, 96), indexing="ij")
    distance = torch.hypot(x - 0.2, y + 0.1)[None]
    return {"image": distance, "label": (distance < 0.5) * 3.0}


def assert_restored(found, original):
    assert (found["image"] - original["image"])[..., 8:-8, 8:-8].abs().mean() < 1e-3  # corners lose detail
    assert (found["label"] != original["label"]).float().mean() < 0.01
    assert found["label"].unique().tolist() == [0, 3]


def test_image_and_label_move_together_and_the_label_stays_a_label():
    data = sample()
    result = RandConformald(KEYS, prob=1).set_random_state(0)({**data, "name": "kept"})
    assert result["name"] == "kept"
    assert result["label"].unique().tolist() == [0, 3]
    assert (result["label"] != data["label"]).float().mean() > 0.05
    assert ((result["image"] < 0.5) != (result["label"] > 0)).float().mean() < 0.01


def test_a_given_mode_overrules_the_keys_name():
    result = RandConformald(KEYS, prob=1, mode=("nearest", "bilinear")).set_random_state(0)(sample())
    assert torch.isin(result["image"], sample()["image"]).all()
    assert len(result["label"].unique()) > 2


def test_the_seed_alone_decides_the_warp():
    image = sample()["image"].numpy()
    first, again, other = (RandConformal(prob=1).set_random_state(seed)(image) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_drawn_warp_can_be_read_and_repeated():
    warp, data = RandConformal(prob=1).set_random_state(0), sample()
    assert torch.equal(warp(data["image"]), conformal_warp(data["image"], warp.alpha, warp.angle))
    expected = conformal_warp(data["label"], warp.alpha, warp.angle, mode="nearest")
    assert torch.equal(warp(data["label"], mode="nearest", randomize=False), expected)


def test_draws_fill_their_bounds_and_follow_prob():
    warp = RandConformal(prob=0.25, max_alpha=0.2, max_rotation=30).set_random_state(0)
    warp.randomize(4000)
    assert np.mean(warp.alpha != 0) == pytest.approx(0.25, abs=0.03)
    assert 0.195 < abs(warp.alpha).max() <= 0.2
    assert -30 <= np.degrees(warp.angle.min()) < -29 < 29 < np.degrees(warp.angle.max()) <= 30


@pytest.mark.parametrize("prob", [0, 1])
def test_a_pipeline_inverts_each_result_by_its_own_record(prob):
    pipeline = Compose([Flipd(KEYS, 0), RandConformald(KEYS, prob=prob)]).set_random_state(0)
    for result in [pipeline(sample()) for _ in range(3)]:
        restored = pipeline.inverse(result)
        assert_restored(restored, sample())
        assert restored["image"].applied_operations == []


@pytest.mark.parametrize("nearest", [False, True])
def test_invertd_brings_a_prediction_back(nearest):
    warp = RandConformald("image", prob=1).set_random_state(0)
    result = warp(sample())
    result["pred"] = (result["image"] < 0.5) * 3.0
    restored = Invertd("pred", warp, orig_keys="image", nearest_interp=nearest)(result)["pred"]
    assert (restored - sample()["label"]).abs().mean() < 0.03
    assert (len(restored.unique()) == 2) == nearest


def test_a_collated_batch_is_warped_sample_by_sample_and_inverts_whole_or_apart():
    warp = RandConformald(KEYS, prob=1).set_random_state(0)
    batch = list_data_collate([{key: MetaTensor(value) for key, value in sample().items()}] * 3)
    result = warp(batch)
    assert not torch.equal(result["image"][0], result["image"][1])
    assert_restored(warp.inverse(result), batch)
    for one in decollate_batch(result):
        assert_restored(warp.inverse(one), sample())


def test_a_batch_that_another_transform_has_traced_still_inverts():
    warp = RandConformald(KEYS, prob=1).set_random_state(0)
    batch = list_data_collate([{key: MetaTensor(value) for key, value in sample().items()}] * 3)
    assert_restored(warp.inverse(warp(RandFlipd(KEYS, prob=0)(batch))), batch)


def test_samples_that_are_not_chosen_stay_exactly_as_they_were():
    warp, batch = RandConformal(prob=0.5).set_random_state(0), sample()["image"].expand(8, -1, -1, -1)
    result = warp(batch)
    same = (result.as_tensor() == batch).flatten(1).all(dim=1)
    assert 0 < same.sum() < 8
    assert same.tolist() == (warp.alpha == 0).tolist()
    assert (warp.inverse(result) - batch)[..., 8:-8, 8:-8].abs().mean() < 1e-3


def test_metadata_is_kept_and_the_input_is_untouched():
    image = MetaTensor(sample()["image"], affine=2 * torch.eye(4), meta={"case": "a"})
    result = RandConformal(prob=1).set_random_state(0)(image)
    assert result.meta["case"] == "a"
    assert torch.equal(result.affine, image.affine)
    assert (len(image.applied_operations), len(result.applied_operations)) == (0, 1)
    assert torch.equal(image, sample()["image"])


def test_without_tracking_the_result_is_a_plain_tensor():
    set_track_meta(False)
    try:
        assert type(RandConformal(prob=1)(sample()["image"])) is torch.Tensor
    finally:
        set_track_meta(True)


def test_a_missing_key_is_an_error_unless_allowed():
    data = {"label": sample()["label"]}
    with pytest.raises(KeyError, match="image"):
        RandConformald(KEYS)(data)
    assert RandConformald(KEYS, prob=1, allow_missing_keys=True)(data)["label"].unique().tolist() == [0, 3]


def test_only_its_own_result_can_be_inverted():
    with pytest.raises(InputError, match="records a warp"):
        RandConformal().inverse(sample()["image"])
    one, another = RandConformal(), RandConformald(KEYS)
    with pytest.raises(RuntimeError, match="most recently"):
        one.inverse(another(sample())["image"])


@pytest.mark.parametrize("option", [{"prob": 1.5}, {"max_alpha": 1}, {"max_rotation": -1}, {"prob": "half"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        RandConformald(KEYS, **option)


def test_a_slice_with_a_trailing_axis_is_refused():
    with pytest.raises(InputError, match="SqueezeDim"):
        RandConformald("image", prob=1)({"image": torch.rand(1, 32, 48, 1)})
