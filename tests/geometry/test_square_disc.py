import numpy as np
import pytest
import torch

from monai_shapes.geometry.square_disc import disc_to_square, square_to_disc
from scripts.benchmarks.warp import exact_to_disc, exact_to_square

SIDE = torch.linspace(-1, 1, 101, dtype=torch.float64)


def test_the_square_maps_as_jacobis_sd_says():
    found = torch.complex(*square_to_disc(SIDE, SIDE[:, None])).numpy()
    np.testing.assert_allclose(found, exact_to_disc((SIDE + 1j * SIDE[:, None]).numpy()), atol=1e-12)


def test_an_edge_maps_onto_a_quarter_of_the_circle():
    edge = torch.complex(*square_to_disc(torch.ones_like(SIDE), SIDE))
    np.testing.assert_allclose(edge.abs(), 1, atol=1e-12)
    np.testing.assert_allclose(edge.angle()[[0, 50, 100]], [-np.pi / 4, 0, np.pi / 4], atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 4e-5), (torch.float64, 1e-8)])
def test_the_disc_maps_as_carlsons_integral_says(dtype, tolerance):
    w = np.linspace(0, 0.9999, 50)[:, None] * np.exp(1j * np.linspace(0, 2 * np.pi, 401))
    found = disc_to_square(torch.tensor(w.real, dtype=dtype), torch.tensor(w.imag, dtype=dtype))
    np.testing.assert_allclose(torch.complex(*found), exact_to_square(w), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 5e-4), (torch.float64, 1e-7)])
def test_the_round_trip_holds_at_the_very_corners(dtype, tolerance):
    x, y = disc_to_square(*(part.to(dtype) for part in square_to_disc(SIDE, SIDE[:, None])))
    assert torch.hypot(x - SIDE, y - SIDE[:, None]).max() < tolerance
