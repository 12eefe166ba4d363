"""The one reader and the one preprocessing, for training, inference and MONAI Label."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import log2
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import InputError
from .dicom import read_dicom
from .pictures import read_jsrt, read_picture, read_tiff
from .scan import MAX_PIXELS, Scan
from .volumes import read_itk, read_nifti

DECODERS: dict[str, Callable[[Path], Scan]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp"), read_picture),
    **dict.fromkeys((".tif", ".tiff"), read_tiff),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), read_dicom),
    **dict.fromkeys((".nii", ".nii.gz"), read_nifti),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), read_itk),
    ".img": read_jsrt,
}
CLIPPED_PERCENT = 0.5  # at each end, so that a hot pixel or burnt-in text does not set the contrast
OPENCV_TYPES = (np.uint8, np.uint16, np.int16, np.float32)


def image_suffix(name: str) -> str:
    """The extension that picks a file's decoder, in lower case, or "" if there is none."""
    name = name.lower()
    suffix = ".nii.gz" if name.endswith(".nii.gz") else name[name.rfind(".") :]
    return suffix if suffix in DECODERS else ""


def read_scan(path: str | Path) -> Scan:
    """Decode a 2D image. One without a known extension is taken for DICOM; colourless RGB comes back grey."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        scan = DECODERS.get(image_suffix(path.name), read_dicom)(path)
        return replace(scan, pixels=_plain(scan.pixels))
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: it is past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: it is damaged, or not an image") from error
    except Exception as error:  # on a damaged file, the decoders raise nearly every kind
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path}: cannot be read: {cause}") from error


def to_grid(scan: Scan, *, size: int, channels: int, window: Sequence[float] | None = None) -> np.ndarray:
    """The network's input as uint8 (channels, size, size).

    `window` gives the values that become 0 and 255. Without it, they are percentiles of this image.
    """
    return scale_intensity(resize(scan.pixels, size), channels=channels, window=window)


def resize(pixels: np.ndarray, size: int) -> np.ndarray:
    """Stretch to size × size: linearly to the nearest power of two times `size`, then by averaging blocks.

    That smooths as resizing by area does, in a third of the time.
    """
    if pixels.dtype not in OPENCV_TYPES:
        pixels = pixels.astype(np.float32)
    height, width = (size << max(0, round(log2(length / size))) for length in pixels.shape[:2])
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)


def scale_intensity(pixels: np.ndarray, *, channels: int, window: Sequence[float] | None) -> np.ndarray:
    """Map (H, W) or (H, W, 3) to uint8 (channels, H, W)."""
    if pixels.ndim == 3 and channels == 1:
        pixels = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY)
    low, high = _own_window(pixels) if window is None else window
    gain = 255 / (high - low) if high > low else 0.0
    scaled = cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)  # rounds and clips
    return np.stack(cv2.split(scaled) if scaled.ndim == 3 else [scaled] * channels)


def pixel_hash(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def _own_window(pixels: np.ndarray) -> tuple[float, float]:
    step = max(1, len(pixels) // 64)
    sample = np.sort(pixels[step // 2 :: step, step // 2 :: step].astype(np.float32), axis=None)
    clipped = int(len(sample) * CLIPPED_PERCENT / 100)
    low, high = sample[clipped], sample[-1 - clipped]
    return (float(low), float(high)) if high > low else (float(pixels.min()), float(pixels.max()))


def _plain(pixels: np.ndarray) -> np.ndarray:
    """Finite numbers in native byte order, with one channel unless there is colour."""
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3):
        raise ValueError(f"it has {pixels.shape[2]} channels; grey and RGB are supported")
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"its pixels are of type {pixels.dtype}")
    if pixels.ndim == 3 and _is_grey(pixels[::16, ::16]) and _is_grey(pixels):
        pixels = pixels[..., 0]
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if pixels.dtype.kind == "f":
        finite = np.isfinite(pixels)
        if not finite.any():
            raise ValueError("it holds no finite value")
        pixels = np.where(finite, pixels, pixels[finite].min()).astype(np.float32)
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _is_grey(pixels: np.ndarray) -> bool:
    planes = cv2.split(pixels) if pixels.dtype == np.uint8 else np.moveaxis(pixels, 2, 0)
    return all(np.array_equal(planes[0], plane) for plane in planes[1:])
