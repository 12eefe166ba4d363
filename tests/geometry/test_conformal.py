import numpy as np
import pytest
import torch

from monai_shapes import InputError, conformal_points, conformal_warp
from monai_shapes.geometry.conformal import inverse_parameters
from scripts.benchmarks.warp import OMEGA, exact_to_disc, exact_to_square, largest_error

ALPHA, ANGLE = 0.3 + 0.2j, 1.0


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("alpha", "angle"), [(0.3 + 0.3j, np.pi / 3), (1e-6, 0), (0, np.pi / 2), (-0.6 * OMEGA, 0), (0.9j, -2)]
)
def test_every_pixel_comes_from_where_the_closed_form_says(alpha, angle):
    assert largest_error(256, 256, alpha, angle) < 0.01


@pytest.mark.parametrize("size", [(37, 91), (64, 21), (1, 9), (1, 1), (301, 500)])
def test_any_rectangle_follows_the_closed_form(size):
    assert largest_error(*size, ALPHA, ANGLE) < 0.02


def test_a_quarter_turn_takes_x_to_y():
    image = noise(2, 32, 32).double()
    torch.testing.assert_close(conformal_warp(image, 0, np.pi / 2), image.rot90(-1, (1, 2)))


def test_no_warp_gives_an_exact_copy():
    image = noise(1, 9, 14)
    result = conformal_warp(image, 0, 0)
    assert torch.equal(result, image)
    assert result.data_ptr() != image.data_ptr()


def test_nothing_is_padded_or_cropped():
    framed = torch.nn.functional.pad(torch.ones(1, 40, 72), (12, 12, 12, 12), value=2.0)
    warped = conformal_warp(framed, ALPHA, ANGLE)[0]
    torch.testing.assert_close(warped.min(), torch.tensor(1.0))
    assert torch.cat([warped[0], warped[-1], warped[:, 0], warped[:, -1]]).min() > 1.99


def test_each_sample_of_a_batch_gets_its_own_warp():
    batch, alphas, angles = noise(3, 2, 20, 30), torch.tensor([0.1j, 0, -0.4]), [0.5, 0, 2.0]
    singles = [conformal_warp(*each) for each in zip(batch, alphas, angles, strict=True)]
    torch.testing.assert_close(conformal_warp(batch, alphas, angles), torch.stack(singles), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(torch.bool, 1), (torch.uint8, 255), (torch.uint16, 65535), (torch.int16, -7), (torch.int64, 2**40 + 1)],
)
def test_integer_labels_keep_their_type_and_values(dtype, value):
    label = ((noise(2, 1, 16, 16) > 0.5).long() * value).to(dtype)
    warped = conformal_warp(label, [ALPHA, 0], [ANGLE, 0])
    assert warped.dtype == dtype
    assert warped[0].long().unique().tolist() == sorted([0, value])


def test_an_interpolated_integer_image_does_not_wrap_around():
    image = (noise(1, 16, 16) > 0.5).to(torch.uint8) * 255
    expected = conformal_warp(image.float(), ALPHA, ANGLE, mode="bicubic").round().clamp(0, 255)
    assert torch.equal(conformal_warp(image, ALPHA, ANGLE, mode="bicubic").float(), expected)


def test_half_precision_and_autocast_leave_the_grid_exact():
    image = noise(1, 64, 64).bfloat16()
    expected = conformal_warp(image.float(), ALPHA, ANGLE).bfloat16()
    with torch.autocast("cpu"):
        assert torch.equal(conformal_warp(image, ALPHA, ANGLE), expected)


def test_gradients_reach_the_image():
    image = noise(1, 5, 6).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: conformal_warp(x, ALPHA, ANGLE), image)


def test_points_move_as_the_closed_form_says():
    points = noise(50, 2).double() * torch.tensor([90, 40]) - 0.5
    w = exact_to_disc(((2 * points.numpy() + 1) / [90, 40] - 1) @ [1, 1j])
    z = exact_to_square(np.exp(1j * ANGLE) * (w - ALPHA) / (1 - np.conj(ALPHA) * w))
    expected = ((np.c_[z.real, z.imag] + 1) * [90, 40] - 1) / 2
    np.testing.assert_allclose(conformal_points(points, ALPHA, ANGLE, size=(40, 90)), expected, atol=1e-6)


def test_a_point_stays_on_its_spot_in_the_image():
    y, x = torch.meshgrid(torch.arange(80.0), torch.arange(120.0), indexing="ij")
    spot = conformal_warp(torch.exp(-((x - 70) ** 2 + (y - 30) ** 2) / 4)[None], ALPHA, ANGLE)[0]
    centre = torch.stack([(spot * x).sum(), (spot * y).sum()]) / spot.sum()
    assert (conformal_points(torch.tensor([70, 30]), ALPHA, ANGLE, size=(80, 120)) - centre).norm() < 0.2


def test_the_inverse_parameters_bring_points_back_corners_included():
    points = torch.tensor([[-0.5, -0.5], [89.5, 39.5], [10, 20], [89.5, 3]], dtype=torch.float64)
    moved = conformal_points(points, ALPHA, ANGLE, size=(40, 90))
    back = conformal_points(moved, *inverse_parameters(ALPHA, ANGLE), size=(40, 90))
    torch.testing.assert_close(back, points, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("shape", "alpha", "angle", "mode", "message"),
    [
        ((8, 8), 0.1, 0, None, r"\(C, H, W\)"),
        ((1, 0, 8), 0.1, 0, None, r"\(C, H, W\)"),
        ((1, 8, 8), 1j, 0, None, r"\|alpha\| < 1"),
        ((1, 8, 8), np.nan, 0, None, r"\|alpha\| < 1"),
        ((1, 8, 8), 0.1, np.inf, None, "finite angle"),
        ((3, 1, 8, 8), [0.1, 0.2], 0, None, "2 alphas"),
        ((1, 8, 8), 0.1, 0, "linear", "bilinear"),
    ],
)
def test_bad_arguments_are_named(shape, alpha, angle, mode, message):
    with pytest.raises(InputError, match=message):
        conformal_warp(torch.zeros(shape), alpha, angle, mode=mode)


def test_a_point_outside_the_image_is_refused():
    with pytest.raises(InputError, match="outside"):
        conformal_points(torch.tensor([[10, 41]]), ALPHA, ANGLE, size=(40, 90))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_an_image_that_threads_share_is_warped_as_one_in_a_batch(monkeypatch, mode):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    image = torch.rand(3, 20, 31, generator=torch.Generator().manual_seed(0))
    in_batch = conformal_warp(torch.stack([image, image]), 0.2 - 0.1j, 0.7, mode=mode)
    torch.testing.assert_close(conformal_warp(image, 0.2 - 0.1j, 0.7, mode=mode), in_batch[0])
