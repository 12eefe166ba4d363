"""Generated images with known masks, for the demo and for tests."""

from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock
from PIL import Image

from ..errors import InputError
from .store import cache_folder

# Each structure has its own brightness and tint against a dim background.
STRUCTURES = {
    "lesion": (0.70, (1.0, 0.65, 0.55)),
    "cyst": (0.04, (0.5, 0.7, 1.0)),
    "stone": (1.00, (0.8, 1.0, 0.6)),
}
BACKGROUND = (0.33, (0.9, 0.8, 0.85))


def write_phantoms(
    folder: str | Path, *, count: int = 60, colour: bool = False, structures: int = 1, seed: int = 0
) -> Path:
    """Write `images/` and `masks/`, or `masks/<structure>/` for several, overlapping structures."""
    if not 1 <= structures <= len(STRUCTURES):
        raise InputError(f"phantoms have 1 to {len(STRUCTURES)} structures, not {structures}")
    folder = Path(folder)
    homes = [
        "images",
        *(f"masks/{name}" if structures > 1 else "masks" for name in list(STRUCTURES)[:structures]),
    ]
    for home in homes:
        (folder / home).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        image, masks = draw_phantom(
            np.random.default_rng([seed, index]), colour=colour, structures=structures
        )
        for home, pixels in zip(homes, [image, *masks * np.uint8(255)], strict=True):
            Image.fromarray(pixels).save(folder / home / f"phantom_{index:03d}.png", compress_level=1)
    return folder


def built_in_phantoms() -> Path:
    """The default phantoms, written into the cache on first use."""
    home = cache_folder("generated")
    with FileLock(home / "lock"):
        if not (home / "phantoms").exists():
            write_phantoms(home / "partial").rename(home / "phantoms")
    return home / "phantoms"


def draw_phantom(
    random: np.random.Generator, *, colour: bool = False, structures: int = 1, scale: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 image of about 100 × 140 pixels times `scale`, and its boolean masks (structures, H, W)."""
    shape = (scale * int(random.integers(88, 112)), scale * int(random.integers(120, 160)))
    masks = np.stack([_blob(random, shape, size=0.75**index) for index in range(structures)])
    image = np.empty((*shape, 3), np.float32)
    image[:] = np.multiply(*BACKGROUND) if colour else BACKGROUND[0]
    for mask, (brightness, tint) in zip(masks, STRUCTURES.values(), strict=False):
        image[mask] = np.multiply(brightness, tint) if colour else brightness
    texture = (
        0.04 * _noise(random, shape, 5) + 0.04 * _noise(random, shape, 40) + 0.03 * _noise(random, shape, 90)
    )
    image = cv2.GaussianBlur(image, (0, 0), 0.8 * scale) + texture[..., None]
    pixels = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    return pixels if colour else pixels[..., 0], masks


def _blob(random: np.random.Generator, shape: tuple[int, int], size: float) -> np.ndarray:
    """A lobed outline: a circle whose radius varies by a few harmonics."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    lobes = sum(random.uniform(0, 0.4 / k) * np.cos(k * angles + random.uniform(0, 7)) for k in range(2, 6))
    radius = size * min(shape) * random.uniform(0.17, 0.28) * (1 + lobes)
    centre = random.uniform(0.3, 0.7, 2) * shape[::-1]
    outline = centre + np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(outline).astype(np.int32)], (1,)).astype(bool)


def _noise(random: np.random.Generator, shape: tuple[int, int], cells: int) -> np.ndarray:
    coarse = random.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
