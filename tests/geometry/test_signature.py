import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from hbs.hbs import get_hbs
from scipy.interpolate import LinearNDInterpolator

from monai_shapes.errors import InputError
from monai_shapes.geometry.contours import outer_contour, resample_evenly
from monai_shapes.geometry.disc import (
    aligned_difference,
    from_image,
    grid_points,
    mean_squared_difference,
    sample_image,
)
from monai_shapes.geometry.reconstruction import shape_of_signature
from monai_shapes.geometry.signature import (
    beltrami_coefficient,
    contour_series,
    contour_signature,
    harmonic_beltrami_signature,
)
from monai_shapes.geometry.welding import cis, conformal_welding, weld
from monai_shapes.metrics.signature_distance import signature_distance
from scripts.studies.signature_accuracy import (
    MASK_FILES,
    ellipse,
    ellipse_signature,
    real_masks,
    refinement_error,
    round_trip_dice,
    soft_ellipse,
)


def blob(*, size=128, scale=1.0, turn=0.0, shift=0j):
    """A soft shape without symmetry."""
    y, x = np.indices((size, size)) - size / 2
    z = (x + 1j * y - shift) * np.exp(-1j * turn)
    angle = np.angle(z)
    radius = 0.25 * size * scale * (1 + 0.3 * np.cos(2 * angle) + 0.15 * np.sin(3 * angle + 1))
    return torch.from_numpy(radius - np.abs(z)).sigmoid()[None, None]


def blob_contour(count):
    return torch.from_numpy(resample_evenly(outer_contour(blob()[0, 0]), count))[None]


def difference(first, second):
    return mean_squared_difference(from_image(first), from_image(second)).item()


def test_a_circle_has_the_signature_zero():
    assert contour_signature(ellipse(1)[None]).abs().max() < 1e-4


@pytest.mark.parametrize("ratio", [1.5, 2, 4])
def test_ellipses_match_the_closed_form(ratio):
    solved = from_image(contour_signature(ellipse(ratio)[None].float()))
    assert mean_squared_difference(solved, ellipse_signature(ratio)) < 1e-5
    centre = harmonic_beltrami_signature(soft_ellipse(ratio, turn=0.5))[0, :, 64, 64]
    assert centre.tolist() == pytest.approx([(ratio - 1) / (ratio + 1), 0], abs=0.003)


@pytest.mark.parametrize("move", [{"shift": 11.3 - 7.7j}, {"scale": 0.6}, {"turn": 1.0}, {"turn": 3.5}])
def test_shifts_scaling_and_turns_leave_the_signature_alone(move):
    assert difference(harmonic_beltrami_signature(blob(**move)), harmonic_beltrami_signature(blob())) < 1e-5


def test_a_contour_may_run_either_way():
    assert difference(contour_signature(blob_contour(96)), contour_signature(blob_contour(96).flip(1))) < 1e-6


@pytest.mark.parametrize("mask", [blob(), blob().flip(2)])
def test_the_result_obeys_eq_3_and_is_zero_outside_the_disc(mask):
    signature = harmonic_beltrami_signature(mask)
    values, z = from_image(signature)[0], grid_points("pixels")
    assert values.sum().angle().abs() < 0.01
    assert (values / z)[z != 0].sum().imag > 0
    assert signature.norm(dim=1).count_nonzero() == 7845


def awkward_masks():
    masks = torch.zeros(8, 1, 64, 300)
    masks[0, 0, 5, 5] = 1
    masks[1, 0, 5, :] = 1
    masks[2, 0, range(64), range(64)] = 1
    masks[3] = 1
    masks[4, 0, ::2], masks[4, 0, :, 0] = 1, 1
    masks[5] = torch.rand(64, 300, generator=torch.Generator().manual_seed(0))
    masks[6] = 0.5 + (masks[5] - 0.5) * 1e-5
    masks[7, 0, 10:50, 10:50], masks[7, 0, 10:50, 250:290], masks[7, 0, 30, 10:290] = 1, 1, 1
    return masks


def test_tiny_thin_noisy_and_full_masks_give_finite_values_and_gradients():
    masks = awkward_masks().requires_grad_()
    signatures = harmonic_beltrami_signature(masks)
    signatures.square().sum().backward()
    assert signatures.norm(dim=1).max() <= 1
    assert masks.grad.isfinite().all()
    assert from_image(signatures[1:2]).abs().mean() > 0.8


def test_an_empty_mask_gives_zero_and_leaves_its_neighbours_alone():
    masks = torch.cat([0 * blob(), blob()]).requires_grad_()
    signatures = harmonic_beltrami_signature(masks)
    signatures.sum().backward()
    assert not signatures[0].any()
    assert not masks.grad[0].any()
    assert difference(signatures[1:], harmonic_beltrami_signature(blob())) < 1e-12


def test_the_shape_is_the_largest_piece_filled_and_closed_along_the_border():
    cut = blob()[..., 50:]
    spoilt = cut.clone()
    spoilt[..., 60:68, 10:18], spoilt[..., :8, 60:70] = 0, 1
    inside = torch.nn.functional.pad(cut, [9] * 4)
    assert difference(harmonic_beltrami_signature(spoilt), harmonic_beltrami_signature(inside)) < 1e-12


def test_gradcheck_on_contours():
    contour = blob_contour(24).div(30).requires_grad_()
    assert torch.autograd.gradcheck(lambda c: contour_signature(c)[..., 24:105:40, 44:85:20], contour)


def test_the_gradient_to_pixels_matches_finite_differences():
    mask = (0.1 + 0.8 * blob(size=48, shift=0.2 + 0.3j)).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda m: harmonic_beltrami_signature(m)[..., 60, 90], mask, fast_mode=True, atol=1e-7
    )


@pytest.mark.slow
def test_a_first_call_in_inference_mode_and_two_threads_do_not_break_later_ones():
    program = (
        "import torch; from monai_shapes.geometry.signature import harmonic_beltrami_signature as solve\n"
        "torch.set_num_threads(2); masks = torch.ones(4, 1, 9, 20)\n"
        "with torch.inference_mode(): solve(masks)\n"
        "solve(masks.requires_grad_()).sum().backward(); print(bool(masks.grad.any()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120, text=True) == "True\n"


@pytest.mark.parametrize("masks", [blob()[0], 255 * blob(), blob() * torch.nan, blob().expand(1, 2, -1, -1)])
def test_what_is_not_a_batch_of_masks_is_refused(masks):
    with pytest.raises(InputError, match="Masks must"):
        harmonic_beltrami_signature(masks)


def test_aligned_difference_undoes_a_turn_of_the_disc():
    image = harmonic_beltrami_signature(blob())
    plain, turned = (sample_image(image, "rings", torch.tensor([turn]).double()) for turn in (0, 2.2))
    assert aligned_difference(plain, turned) < 1e-4 < 0.1 < mean_squared_difference(plain, turned)


def test_welding_a_shape_and_solving_for_its_welding_are_inverse():
    angles = torch.arange(256).double() * (2 * torch.pi / 256)
    inner = (1 + 0.5 * (2 * angles).cos()) * (2 * torch.pi / 256)
    contour = resample_evenly(
        torch.view_as_real(weld(torch.full_like(inner, 2 * torch.pi / 256), inner)), 256
    )
    welding, first_angle = conformal_welding(torch.view_as_complex(torch.from_numpy(contour))[None], 256)
    outer = angles + first_angle - torch.pi / 256
    ratio = welding / cis(outer + 0.25 * (2 * outer).sin())
    assert (ratio - ratio.mean()).abs().max() < 0.005


def test_the_shape_comes_back_from_its_signature():
    assert round_trip_dice(blob()) > 0.99
    assert shape_of_signature(torch.zeros(1, 2, 128, 128)).norm(dim=2).numpy() == pytest.approx(1)


def test_signature_distance_compares_shapes_alone_at_any_size():
    disc, oval = (soft_ellipse(ratio)[0, 0].numpy() > 0.5 for ratio in (1, 2))
    huge = cv2.resize(soft_ellipse(2, turn=1)[0, 0].numpy(), (3000, 3000)) > 0.5
    expected = ellipse_signature(2).abs().square().mean().sqrt().item()
    assert signature_distance(disc, oval) == pytest.approx(expected, abs=0.01)
    assert signature_distance(huge, oval) < 0.03
    assert signature_distance(oval, oval) == 0
    assert np.isnan(signature_distance(oval, np.zeros_like(oval)))


@pytest.mark.parametrize("method", ["angular", pytest.param("zipper", marks=pytest.mark.slow)])
def test_the_hbs_package_agrees_up_to_rotation(method):
    contour = blob_contour(400)[0]
    theirs, _, _, mesh = get_hbs(contour.flip(0).numpy(), method=method)
    on_rings = LinearNDInterpolator(mesh.face_center, theirs)(torch.view_as_real(grid_points("rings")))
    ours = beltrami_coefficient(contour_series(torch.view_as_complex(blob_contour(160))), "rings")
    theirs = torch.from_numpy(on_rings)[None]
    assert aligned_difference(ours, theirs) < 1e-3


@pytest.mark.parametrize("name", ["busi", "kvasir"])
def test_real_lesions_agree_with_a_finer_solve_and_come_back(real_data, name):
    masks = list(real_masks(real_data, name, every=100))
    assert np.mean([refinement_error(mask) for mask in masks]) < 1e-3
    assert np.median([round_trip_dice(mask) for mask in masks]) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("name", MASK_FILES)
def test_every_real_mask_has_a_signature_within_the_unit_disc(real_data, name):
    peaks = torch.stack(
        [harmonic_beltrami_signature(m).norm(dim=1).max() for m in real_masks(real_data, name)]
    )
    assert ((peaks > 0) & (peaks <= 1)).all()
