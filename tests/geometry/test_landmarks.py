import numpy as np
import pytest
import torch
from matplotlib.path import Path as Polygon
from PIL import Image

from monai_shapes.geometry.landmarks import mask_landmarks, sample_by_curvature
from monai_shapes.geometry.polygons import mask_frame, polygon_coverage, polygon_frame


def pixel_centres(height, width):
    y, x = np.mgrid[:height, :width] + 0.5
    return x / width + 1j * y / height


def disc(centre, radius):
    return np.abs(pixel_centres(96, 128) - centre) < radius


def as_polygon(points):
    return torch.view_as_real(torch.from_numpy(points)).float()


def test_landmarks_of_a_disc_lie_on_its_circle_and_start_at_the_top():
    points = mask_landmarks(disc(0.4 + 0.6j, 0.3), 32)
    assert np.abs(points - (0.4 + 0.6j)) == pytest.approx(0.3, abs=0.5 / 96)
    assert points.mean() == pytest.approx(0.4 + 0.6j, abs=0.01)
    assert points[0] == pytest.approx(0.4 + 0.3j, abs=0.015)


def test_steps_hold_equal_shares_of_length_plus_turning():
    angle = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    points = sample_by_curvature(3 * np.cos(angle) + 1j * np.sin(angle), 200)
    normals = points.real / 9 + 1j * points.imag
    turning = np.angle(np.roll(normals, -1) / normals) / (2 * np.pi)
    length = np.abs(np.roll(points, -1) - points)
    assert length / length.sum() + turning == pytest.approx(2 / 200, rel=0.01)
    assert length.max() > 5 * length.min()


def test_the_start_stays_put_when_a_flat_top_tilts():
    z = pixel_centres(128, 128) - (0.5 + 0.5j)
    tilted = np.stack([z * np.exp(0.03j), z * np.exp(-0.03j)])
    first, second = mask_landmarks((abs(tilted.real) < 0.4) & (abs(tilted.imag) < 0.15), 32)
    assert abs(first[0] - second[0]) < 0.1


def test_only_the_largest_piece_counts_and_holes_do_not():
    whole = disc(0.4 + 0.5j, 0.25)
    broken = whole & ~disc(0.4 + 0.5j, 0.1) | disc(0.85 + 0.2j, 0.08)
    assert mask_landmarks(broken, 32) == pytest.approx(mask_landmarks(whole, 32))


def test_an_empty_mask_gives_nan_and_any_other_gives_points():
    masks = np.zeros((3, 16, 16), dtype=np.uint8)
    masks[1, 3, 4] = masks[2] = 1
    empty, pixel, full = mask_landmarks(masks, 16)
    assert np.isnan(empty).all()
    assert pixel == pytest.approx((4.5 + 3.5j) / 16, abs=1 / 16)
    assert polygon_frame(as_polygon(full)).tolist() == pytest.approx([0.5, 0.5, 1], abs=0.03)


@pytest.mark.parametrize("direction", [1, -1])
def test_coverage_agrees_with_matplotlib_on_a_star_that_leaves_the_image(direction):
    angle = direction * np.linspace(0, 2 * np.pi, 14, endpoint=False)
    star = as_polygon(0.55 + 0.45j + np.tile([0.7, 0.2], 7) * np.exp(1j * angle))
    inside = Polygon(star).contains_points(as_polygon(pixel_centres(100, 150).ravel()))
    expected = inside.reshape(20, 5, 30, 5).mean((1, 3))
    assert polygon_coverage(star, 20, 30).numpy() == pytest.approx(expected, abs=0.041)


def test_a_rectangle_has_one_frame_as_a_polygon_and_as_a_mask():
    rectangle = as_polygon(np.array([0.1 + 0.2j, 0.5 + 0.2j, 0.5 + 0.3j, 0.1 + 0.3j]))
    assert polygon_frame(rectangle).tolist() == pytest.approx([0.3, 0.25, 0.2])
    assert mask_frame(polygon_coverage(rectangle, 20, 30)).tolist() == pytest.approx([0.3, 0.25, 0.2])


def test_filled_landmarks_give_back_real_lungs(real_data):
    files = sorted((real_data / "chest/masks/left_lung").glob("*.png"))[:12]
    masks = np.stack([np.array(Image.open(file).convert("L").resize((160, 160))) > 127 for file in files])
    filled = polygon_coverage(as_polygon(mask_landmarks(masks, 64)), 160, 160).numpy() > 0.5
    assert (2 * (filled & masks).sum((1, 2)) / (filled.sum((1, 2)) + masks.sum((1, 2)))).min() > 0.98
