"""The one reader, for training, inference and MONAI Label."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...errors import InputError
from .dicom import read_dicom, read_series
from .pictures import PICTURE_SUFFIXES, read_jsrt, read_picture, read_tiff
from .scan import VOLUME, Scan, orientation_towards, require_bearable, upright
from .series import DICOM_SUFFIXES, is_series, series_files
from .slicing import AXIAL, RADIOLOGICAL_AXES, Slicing, tall
from .video import VIDEO_SUFFIXES, read_video
from .volumes import has_fourth_axis, read_itk, read_nifti

DECODERS: dict[str, Callable[[Path], Scan]] = {
    **dict.fromkeys(PICTURE_SUFFIXES, read_picture),
    **dict.fromkeys((".tif", ".tiff"), read_tiff),
    **dict.fromkeys(DICOM_SUFFIXES, read_dicom),
    **dict.fromkeys(VIDEO_SUFFIXES, read_video),
    **dict.fromkeys((".nii", ".nii.gz"), read_nifti),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), read_itk),
    ".img": read_jsrt,
}
HASHED_ROWS = 128
AIR, AIR_SHARE = (-1100, -900), 0.02  # Hounsfield units, and the least share of a CT volume in that range


def image_suffix(name: str) -> str:
    """The extension that picks a file's decoder, in lower case, or "" if there is none."""
    name = name.lower()
    suffix = ".nii.gz" if name.endswith(".nii.gz") else name[name.rfind(".") :]
    return suffix if suffix in DECODERS else ""


def is_recording(path: Path) -> bool:
    """Whether it is a video, or NIfTI with a fourth axis. It reads a header at most."""
    suffix = image_suffix(path.name)
    return suffix in VIDEO_SUFFIXES or (DECODERS.get(suffix) is read_nifti and has_fourth_axis(path))


def channel_paths(path: Path, files: int) -> list[Path]:
    """The files of one image. With several, as nnU-Net names them, `path` is the `_0000` one."""
    start, found, end = path.name.rpartition("_0000.")
    if files > 1 and not found:
        raise InputError(f"{path}: an image is {files} files here, whose names end in _0000, _0001 and so on")
    return [path, *(path.with_name(f"{start}_{index:04}.{end}") for index in range(1, files))]


def source_files(path: Path, files: int) -> list[Path]:
    """All that is read for one image: its channels' files, or a DICOM series' slices."""
    return series_files(path) if is_series(path) else channel_paths(path, files)


def read_scan(path: str | Path, *, files: int = 1) -> Scan:
    """Decode a file or a DICOM series. An unknown extension means DICOM; colourless RGB becomes grey."""
    paths = channel_paths(Path(path), files)
    first, *others = map(_decode, paths)
    if not others:
        return first
    for other_path, scan in zip(paths, [first, *others], strict=True):
        if scan.pixels.shape != first.shape or scan.axes != first.axes:
            raise InputError(f"{other_path}: a channel must be grey, and lie on the grid of {paths[0].name}")
    return replace(first, pixels=np.stack([scan.pixels for scan in (first, *others)], -1), alpha=None)


def scan_of_array(array: Any, channels: int, *, stack: str | None = None) -> Scan:
    """An array, as a file of it would be read for a model with these `channels`.

    A short last axis holds channels. A short first one may too, so only a model of a `stack` allows it.
    """
    try:
        pixels = np.asarray(array)
        has_channels = pixels.ndim > 2 and pixels.shape[-1] <= max(channels, 4)
        is_stack = pixels.ndim - has_channels == 3
        if pixels.ndim - has_channels != 2 and not (is_stack and (stack or pixels.shape[0] > 4)):
            raise ValueError(f"it must be (H, W), (H, W, C), (Z, H, W) or (Z, H, W, C), not {pixels.shape}")
        require_bearable(pixels.shape[: 2 + is_stack][::-1])
        has_alpha = has_channels and pixels.shape[-1] in (2, 4) and pixels.shape[-1] != channels
        stack = (stack or VOLUME) if is_stack else None
        return _with_plain_pixels(Scan(pixels[..., :-1] if has_alpha and not stack else pixels, stack=stack))
    except ValueError as error:
        raise InputError(f"The array cannot be read: {error}") from error


def _decode(path: Path) -> Scan:
    slices = series_files(path) if is_series(path) else None
    if not slices and not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        scan = read_series(slices) if slices else DECODERS.get(image_suffix(path.name), read_dicom)(path)
        return _with_plain_pixels(replace(scan, source=str(path)))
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
    slicing = Slicing.of(scan.shape, None, scan.axes, AXIAL)
    slices = slicing.of_pixels(scan.pixels)
    orientation = orientation_towards(slicing.axes, RADIOLOGICAL_AXES)
    turned = [upright(each, orientation) for each in slices[:: len(slices) // 9 + 1]]
    pixels = np.concatenate(turned) if scan.stack else turned[0]
    rows = pixels[:: max(1, len(pixels) // HASHED_ROWS)]
    # Few images are flat along every row; those keep their own numbers.
    slopes = np.stack([rows[:, 1:] > rows[:, :-1], rows[:, 1:] < rows[:, :-1]])
    return pixel_hash(slopes if slopes.any() else pixels.astype(np.float32))


def _plain(pixels: np.ndarray, stack: str | None) -> np.ndarray:
    """Finite numbers in native byte order, with one channel for colourless RGB."""
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"its pixels are of type {pixels.dtype}")
    if pixels.ndim == (4 if stack else 3) and pixels.shape[-1] in (1, 3):
        rows = tall(pixels) if stack else pixels
        pixels = pixels[..., 0] if _is_grey(rows[::16, ::16]) and _is_grey(rows) else pixels
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if pixels.dtype.kind == "f":
        finite = np.isfinite(pixels)
        if not finite.any():
            raise ValueError("it holds no finite value")
        pixels = pixels if finite.all() else np.where(finite, pixels, pixels[finite].min())
        pixels = pixels.astype(np.float32, copy=False)
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _with_plain_pixels(scan: Scan) -> Scan:
    """Only DICOM names its modality. In other volumes, the air gives Hounsfield units away."""
    scan = replace(scan, pixels=_plain(scan.pixels, scan.stack))
    if scan.stack != VOLUME or scan.frames or scan.kind != "signed" or scan.samples > 1:
        return scan
    some = scan.pixels[::4, ::4, ::4]
    is_air = (some > AIR[0]) & (some < AIR[1])
    beyond_air = np.mean((some > AIR[0] - 400) & (some <= AIR[0]))  # Padding lies lower still.
    return replace(scan, is_ct=bool(is_air.mean() > max(AIR_SHARE, 10 * beyond_air) and some.max() > 0))


def _is_grey(pixels: np.ndarray) -> bool:
    planes = cv2.split(pixels) if pixels.dtype == np.uint8 else np.moveaxis(pixels, 2, 0)
    return all(np.array_equal(planes[0], plane) for plane in planes[1:])
