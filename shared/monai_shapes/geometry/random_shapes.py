"""Random simply connected shapes, as in section 5.1 of the HBSN paper. Contours are complex `(n,)`."""

import cv2
import numpy as np
import torch
from scipy.ndimage import map_coordinates

from .contours import space_evenly
from .welding import weld

CONTOUR_POINTS = 256
WELDING_POINTS = 96
# 4π·area / perimeter² of a 19:1 rectangle. Thinner shapes fall apart into pixels.
LEAST_ROUNDNESS = 0.15


def random_polygon(random: np.random.Generator) -> np.ndarray:
    """3 to 14 random points of a square, joined in the order of their direction from their mean."""
    corners = random.uniform(-1, 1, (random.integers(3, 15), 2)) @ (1, 1j)
    return corners[np.angle(corners - corners.mean()).argsort()]


def random_welded_shape(random: np.random.Generator) -> np.ndarray:
    """The shape of a random increasing map of the circle, whose log slope has 2 to 16 harmonics."""
    orders = np.arange(2, random.integers(3, 18))
    spectrum = random.normal(size=(len(orders), 2)) @ (1, 1j) / orders ** random.uniform(0.3, 1.5)
    wave = np.fft.irfft(np.concatenate([[0, 0], spectrum]), WELDING_POINTS)
    slope = np.exp(wave / wave.std() * random.uniform(0.1, 2.0))
    steps = torch.from_numpy(np.stack([np.ones_like(slope), slope]) / (1 + slope) ** 0.5)
    return weld(*(2 * np.pi * steps / steps.sum(1, keepdim=True))).numpy()


def warp_by_grid(contour: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Move a contour within the unit disc along with a grid of 3 to 16 cells a side, whose nodes jitter."""
    cells = random.integers(3, 17)
    # Nodes that move by at most a quarter of a cell cannot fold the grid.
    jitter = random.uniform(-0.5, 0.5, (cells + 1, cells + 1, 2)) @ (1, 1j) / cells
    places = (np.stack([contour.imag, contour.real]) + 1) * cells / 2
    return contour + map_coordinates(jitter, places, order=1, mode="nearest")


def random_contour(random: np.random.Generator) -> np.ndarray:
    """A polygon or a welded shape with equal odds, warped half of the time, that just fits the unit disc."""
    draw = random_polygon if random.random() < 0.5 else random_welded_shape
    while True:
        contour = _fit_disc(space_evenly(torch.from_numpy(draw(random)), CONTOUR_POINTS).numpy())
        if random.random() < 0.5:
            contour = _fit_disc(warp_by_grid(contour, random))
        following = np.roll(contour, -1)
        area, perimeter = (contour.conj() * following).imag.sum() / 2, np.abs(following - contour).sum()
        if 4 * np.pi * area >= LEAST_ROUNDNESS * perimeter**2:
            return contour


def _fit_disc(contour: np.ndarray) -> np.ndarray:
    centred = contour - contour.mean()
    return centred / np.abs(centred).max()


def random_mask(random: np.random.Generator, size: int = 256) -> np.ndarray:
    """A random contour as a 0/1 mask, turned, anywhere in the image, and from ⅛ of it to nearly all."""
    radius = random.uniform(1 / 16, 0.48) * size
    centre = random.uniform(radius, size - 1 - radius, 2) @ (1, 1j)
    return fill_contour(centre + radius * np.exp(2j * np.pi * random.random()) * random_contour(random), size)


def fill_contour(contour: np.ndarray, size: int) -> np.ndarray:
    """A uint8 mask `(size, size)` of the pixels that a contour encloses or passes through."""
    sixteenths = (np.stack([contour.real, contour.imag], 1) * 16).round().astype(np.int32)
    return cv2.fillPoly(np.zeros((size, size), np.uint8), [sixteenths], (1,), shift=4)


def soften(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Eq. 15: offsets of up to 0.2 and Gaussian noise, which leave every pixel on its side of ½."""
    inside, outside, spread = random.uniform(0, (0.2, 0.2, 0.1)).tolist()
    noise = spread * random.standard_normal(mask.shape, dtype=np.float32)
    return np.where(mask, (1 - inside + noise).clip(0.501, 1), (outside + noise).clip(0, 0.499))
