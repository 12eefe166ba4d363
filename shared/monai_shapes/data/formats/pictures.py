"""Decoders for PNG, JPEG, BMP, GIF, WebP, TIFF and JSRT's raw files."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile

from .scan import LOOP, MILLIMETRES_PER, ORIENTATIONS, VOLUME, Scan, require_bearable, upright

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")
JSRT_SIDE, JSRT_SPACING, JSRT_DARKEST = 2048, 0.175, 4095
# A JPEG with a preview or a depth map opens as "MPO"; its first frame is the picture.
JPEG_FORMATS = ("JPEG", "MPO")
JPEG_END = b"\xff\xd9"
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
JPEG_IN_TIFF = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)


def _open(path: Path) -> ImageFile.ImageFile:
    """As `Image.open`, whose guard against large images is lower than ours and is a global setting."""
    Image.init()
    with path.open("rb") as file:
        start = file.read(16)
    for factory, accepts in map(Image.OPEN.__getitem__, PILLOW_FORMATS):
        if accepts and accepts(start):
            return factory(str(path), str(path))  # type: ignore[arg-type]
    raise ValueError("it is damaged, or not an image")


def read_picture(path: Path) -> Scan:
    with _open(path) as picture:
        if picture.format == "TIFF":
            return read_tiff(path)
        lossy = picture.format in JPEG_FORMATS
        if not lossy and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it is an animation; save a loop as a video, a TIFF stack or DICOM")
        require_bearable(picture.size)
        indices = None
        if picture.format == "PNG" and picture.mode[0] == "R" and ";16" in str(picture.tile[0][3]):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would keep the high bytes only
        elif (
            picture.format == "JPEG"
            and picture.mode == "RGB"
            and (raw := path.read_bytes()).endswith(JPEG_END)
        ):
            pixels = imagecodecs.jpeg8_decode(raw)  # faster than Pillow, but blind to truncation
        elif picture.mode == "P":
            indices, pixels = np.asarray(picture), np.asarray(picture.convert("RGBA"))
        elif picture.mode == "CMYK":
            pixels = np.asarray(picture.convert("RGB"))
        else:
            pixels = np.asarray(picture.convert("L") if picture.mode == "1" else picture)
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return _assemble(pixels, orientation, lossy=lossy, indices=indices)


def read_tiff(path: Path) -> Scan:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        slices = sum(not other.aspage().is_reduced for other in file.pages) * page.imagedepth
        size = (page.imagewidth, page.imagelength)
        slices = max(slices, file.series[0].size // page.size)
        if file.series[0].axes == "CYX":  # ImageJ and OME store a channel a page.
            require_bearable(size)
            return Scan(np.moveaxis(file.asarray(maxworkers=1), 0, -1))
        require_bearable(size if slices == 1 else (*size, slices))
        pixels, indices = page.asarray(maxworkers=1) if slices == 1 else _tiff_stack(file), None
        if page.axes[0] == "S" and slices == 1:
            pixels = np.moveaxis(pixels, 0, -1)
        lossy = page.compression in JPEG_IN_TIFF
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            indices, pixels = pixels, colours.astype(np.uint8)[pixels.astype(np.uint16)]
        elif page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            paper = 1 - pixels / np.float32(2**page.bitspersample - 1)
            pixels = np.rint(255 * paper[..., :3] * paper[..., 3:4]).astype(np.uint8)
        elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            # tifffile itself tags every boolean array so, and then True is meant to be the object.
            if not (pixels.dtype == bool and file.is_shaped):
                pixels = invert(pixels, page.bitspersample)
        elif page.photometric > tifffile.PHOTOMETRIC.RGB and not lossy:
            raise ValueError(f"its colour space ({page.photometric!r}) is not supported; save it as RGB")
        orientation, has_alpha = page.tags.valueof("Orientation", 1), any(page.extrasamples)
        has_alpha |= page.photometric == tifffile.PHOTOMETRIC.RGB
        if slices == 1:
            return _assemble(pixels, orientation, lossy=lossy, indices=indices, has_alpha=has_alpha)
        if has_alpha and page.samplesperpixel in (2, 4):
            pixels = pixels[..., :-1]
        stack = LOOP if "T" in file.series[0].axes else VOLUME
        return Scan(pixels, spacing=_imagej_spacing(file, stack), lossy=lossy, indices=indices, stack=stack)


def _tiff_stack(file: tifffile.TiffFile) -> np.ndarray:
    """(Z, H, W) or (Z, H, W, C). A file that was written a page at a time has a series for each."""
    first = file.series[0]
    if len({(series.shape, series.dtype) for series in file.series}) > 1:
        raise ValueError("its pages differ in size or type")
    pixels, axes = np.stack([series.asarray(maxworkers=1) for series in file.series]), f"Q{first.axes}"
    channels = [place for place, axis in enumerate(axes) if axis in "CS"]
    stacked = [length for length, axis in zip(pixels.shape, axes, strict=True) if axis not in "YXCS"]
    if sum(length > 1 for length in stacked) != 1 or len(channels) > 1:
        raise ValueError(f"its axes are {first.axes}; save one volume or one loop in a file")
    pixels = np.moveaxis(pixels, channels, [-1] * len(channels))
    return pixels.reshape(-1, *pixels.shape[-2 - len(channels) :])


def _imagej_spacing(file: tifffile.TiffFile, stack: str) -> tuple[float, ...] | None:
    """Other writers' resolutions are those of a print."""
    stated = file.imagej_metadata or {}
    factor = MILLIMETRES_PER.get(stated.get("unit", "").replace("\\u00B5", "µ"))
    if not factor or (stack == VOLUME and not stated.get("spacing")):
        return None
    across, down = file.pages.first.resolution
    between_slices = [abs(stated["spacing"])] if stack == VOLUME else []
    return tuple(factor * length for length in (*between_slices, 1 / down, 1 / across))


def read_jsrt(path: Path) -> Scan:
    if path.stat().st_size != 2 * JSRT_SIDE**2:
        raise ValueError(f"it is truncated, or not a JSRT image of {JSRT_SIDE} × {JSRT_SIDE} 16-bit pixels")
    density = np.fromfile(path, ">u2").reshape(JSRT_SIDE, JSRT_SIDE)
    return Scan(JSRT_DARKEST - np.minimum(density, JSRT_DARKEST), spacing=(JSRT_SPACING, JSRT_SPACING))


def invert(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Swap dark and bright within the range of the type."""
    if pixels.dtype.kind == "u":
        return (2**bits - 1) - pixels
    return -pixels if pixels.dtype.kind == "f" else ~pixels


def _assemble(
    pixels: np.ndarray, orientation: int, *, lossy: bool, indices: np.ndarray | None, has_alpha: bool = True
) -> Scan:
    orientation = int(orientation) if orientation in ORIENTATIONS else 1
    pixels, alpha = upright(pixels, orientation), None
    if has_alpha and pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
    if indices is not None:
        indices = upright(indices, orientation)
    return Scan(pixels, orientation=orientation, lossy=lossy, alpha=alpha, indices=indices)
