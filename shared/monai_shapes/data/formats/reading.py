"""The one reader, for training, inference and MONAI Label."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...errors import InputError
from .dicom import read_dicom
from .pictures import read_jsrt, read_picture, read_tiff
from .scan import Scan, orientation_towards, require_one_slice, upright
from .volumes import read_itk, read_nifti

DECODERS: dict[str, Callable[[Path], Scan]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp"), read_picture),
    **dict.fromkeys((".tif", ".tiff"), read_tiff),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), read_dicom),
    **dict.fromkeys((".nii", ".nii.gz"), read_nifti),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), read_itk),
    ".img": read_jsrt,
}
RADIOLOGICAL_AXES = ("PL", "IL", "IP")  # axial, coronal and sagittal, as viewers show them
HASHED_ROWS = 128


def image_suffix(name: str) -> str:
    """The extension that picks a file's decoder, in lower case, or "" if there is none."""
    name = name.lower()
    suffix = ".nii.gz" if name.endswith(".nii.gz") else name[name.rfind(".") :]
    return suffix if suffix in DECODERS else ""


def channel_paths(path: Path, files: int) -> list[Path]:
    """The files of one image. With several, as nnU-Net names them, `path` is the `_0000` one."""
    start, found, end = path.name.rpartition("_0000.")
    if files > 1 and not found:
        raise InputError(f"{path}: an image is {files} files here, whose names end in _0000, _0001 and so on")
    return [path, *(path.with_name(f"{start}_{index:04}.{end}") for index in range(1, files))]


def read_scan(path: str | Path, *, files: int = 1) -> Scan:
    """Decode a 2D image. One without a known extension is taken for DICOM; colourless RGB comes back grey."""
    paths = channel_paths(Path(path), files)
    first, *others = map(_decode, paths)
    if not others:
        return first
    for other_path, scan in zip(paths, [first, *others], strict=True):
        if scan.pixels.shape != first.shape or scan.axes != first.axes:
            raise InputError(f"{other_path}: a channel must be grey, and lie on the grid of {paths[0].name}")
    return replace(first, pixels=np.dstack([scan.pixels for scan in (first, *others)]), alpha=None)


def scan_of_array(array: Any, channels: int) -> Scan:
    """An `(H, W)` or `(H, W, C)` array, as a file of it would be read for a model with these `channels`."""
    try:
        pixels = np.asarray(array)
        if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > max(channels, 4)):
            raise ValueError(f"it must be (H, W) or (H, W, C), not {pixels.shape}")
        require_one_slice(pixels.shape[:2])
        has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4) and pixels.shape[2] != channels
        return Scan(_plain(pixels[..., :-1] if has_alpha else pixels))
    except ValueError as error:
        raise InputError(f"The array cannot be read: {error}") from error


def _decode(path: Path) -> Scan:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        scan = DECODERS.get(image_suffix(path.name), read_dicom)(path)
        return replace(scan, pixels=_plain(scan.pixels), source=str(path))
    except Exception as error:  # on a damaged file, the decoders raise nearly every kind
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path}: cannot be read: {cause}") from error


def pixel_hash(pixels: np.ndarray) -> str:
    """Of exactly these numbers, in this type."""
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def content_hash(scan: Scan) -> str:
    """Of where the pixels rise and fall, so it survives another type, scale or anatomical orientation."""
    pixels = upright(scan.pixels, orientation_towards(scan.axes, RADIOLOGICAL_AXES))
    rows = pixels[:: max(1, len(pixels) // HASHED_ROWS)]
    # Few images are flat along every row; those keep their own numbers.
    slopes = np.stack([rows[:, 1:] > rows[:, :-1], rows[:, 1:] < rows[:, :-1]])
    return pixel_hash(slopes if slopes.any() else pixels.astype(np.float32))


def _plain(pixels: np.ndarray) -> np.ndarray:
    """Finite numbers in native byte order, with one channel for colourless RGB."""
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"its pixels are of type {pixels.dtype}")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 3) and _is_grey(pixels[::16, ::16]) and _is_grey(pixels):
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
