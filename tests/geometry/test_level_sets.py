import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from monai_shapes.geometry.level_sets import (
    curvature,
    gradient,
    grid_means,
    heaviside_logit,
    hyperbolic_step,
    masked_means,
    slope,
    squared_distances,
)


def radii(size=65):
    axis = torch.arange(size, dtype=torch.float64) - size // 2
    return torch.hypot(axis[:, None], axis[None, :])


def random(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


def test_heaviside_is_the_arctangent():
    phi = torch.linspace(-30, 30, 61)
    torch.testing.assert_close(heaviside_logit(phi).sigmoid(), 0.5 + phi.atan() / math.pi)


def test_heaviside_logit_follows_its_asymptote_where_the_probability_rounds_off():
    expected = math.log(math.pi * 1e9)
    assert heaviside_logit(torch.tensor([-1e9, 1e9])).tolist() == pytest.approx([-expected, expected])


def test_a_plane_has_its_own_gradient_and_no_curvature_up_to_the_border():
    plane = 3 * torch.arange(7.0)[None, :] - 4 * torch.arange(5.0)[:, None]
    for found, expected in zip(
        [*gradient(plane), slope(plane), curvature(plane)], [3, -4, 5, 0], strict=True
    ):
        torch.testing.assert_close(found, torch.full_like(plane, expected))


@pytest.mark.parametrize("steepness", [0.2, 1, 50])
def test_a_circles_curvature_is_one_over_its_radius(steepness):
    r = radii()
    ring = (r > 8) & (r < 28)
    torch.testing.assert_close(curvature(steepness * (20 - r))[ring], -1 / r[ring], rtol=0.02, atol=0)


@pytest.mark.parametrize("beta", [0, 1e-8, 1e-3, 0.3, 0.35, 0.36, 1, 10, 300])
def test_a_step_is_exact_for_a_constant_force(beta):
    truth = solve_ivp(lambda _, y: [y[1], 3 - beta * y[1]], (0, 0.7), [1, -2], rtol=1e-10, atol=1e-12)
    start = torch.tensor([1.0, -2.0, 3.0])
    found = hyperbolic_step(*start, damping=torch.tensor(float(beta)), time_step=torch.tensor(0.7))
    np.testing.assert_allclose(found, truth.y[:, -1], atol=1e-6)


@pytest.mark.parametrize("beta", [0, 1e-6, 0.2, 5])
def test_a_steps_derivatives_are_right_down_to_no_damping(beta):
    values = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (1, -2, 3, beta, 0.7)]
    assert torch.autograd.gradcheck(lambda *x: hyperbolic_step(*x[:3], damping=x[3], time_step=x[4]), values)


@pytest.mark.parametrize("beta", [0.0, 0.7])
def test_a_circle_shrinks_as_its_own_equation_says(beta):
    # Only for a short time: the level-set form assumes |∇φ| = 1, which the flow does not keep.
    truth = solve_ivp(lambda _, y: [y[1], -1 / y[0] - beta * y[1]], (0, 2.5), [15, 0], rtol=1e-9).y[0, -1]
    phi = 15 - radii()
    velocity = torch.zeros_like(phi)
    for _ in range(50):
        force = slope(phi) * curvature(phi)
        phi, velocity = hyperbolic_step(
            phi, velocity, force, damping=torch.tensor(beta), time_step=torch.tensor(0.05)
        )
    radius = np.interp(0, -phi[32, 42:52], np.arange(10, 20))
    assert 15 - radius == pytest.approx(15 - truth, rel=0.02)


def test_a_masked_mean_is_the_mean_of_the_masked_pixels():
    features, mask = random(1, 5, 6, 8), random(6, 8) > 0.5
    found = masked_means(features, mask[None, None].float())
    torch.testing.assert_close(found[0, 0], features[0][:, mask].mean(1))


def test_grid_regions_take_their_own_mean_or_if_empty_the_whole_masks():
    features = torch.zeros(1, 1, 200, 301)
    features[..., :100, 151:], features[..., 100:, :151] = 1, 3
    mask = (features > 0).float()
    whole = features[features > 0].mean().item()
    assert grid_means(features, mask, 2).flatten().tolist() == pytest.approx([whole, 1, 3, whole], abs=0.04)


def test_distances_equal_the_direct_differences():
    features, means = torch.nn.functional.normalize(random(2, 5, 3, 4), dim=1), random(2, 3, 5)
    direct = (features[:, None] - means[..., None, None]).square().sum(2)
    torch.testing.assert_close(squared_distances(features, means), direct)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_flat_level_sets_and_empty_masks_have_finite_gradients(dtype):
    flat = torch.zeros(1, 1, 8, 8, dtype=dtype, requires_grad=True)
    features = random(1, 4, 8, 8).to(dtype)
    parts = [slope(flat), curvature(flat), masked_means(features, flat), grid_means(features, flat, 3)]
    for part in parts:
        assert part.isfinite().all()
        assert torch.autograd.grad(part.square().sum(), flat)[0].isfinite().all()
