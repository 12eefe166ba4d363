"""Small files in each format, written without the package's help."""

import nibabel
import numpy as np
import pydicom
from PIL import Image

from monai_shapes.data.plan import Plan

SHAPE = (40, 56)


def picture(seed=0, shape=SHAPE):
    """Grey noise that spans 0 to 255 and has no symmetry."""
    pixels = np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)
    pixels[0, :2] = 0, 255
    return pixels


def box(value=255, shape=SHAPE, dtype=np.uint8):
    """A mask that no flip or turn leaves in place."""
    mask = np.zeros(shape, dtype)
    mask[4:20, 8:26] = value
    return mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def to_grid(scan, *, size, channels, window=None):
    return Plan(grid=(size, size), channels=channels, window=window, dicom_rules=True).view(scan)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def save_nifti(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, np.eye(4) if affine is None else affine), path)
    return path


def save_dicom(path, pixels, *, compress=None, **attributes):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(pixels, attributes.pop("photometric", "MONOCHROME2"), attributes.pop("bits", 8))
    for name, value in attributes.items():
        setattr(header, name, value)
    if compress:
        header.compress(compress)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def pairs(folder, masks, *, suffix=".png", **options):
    """`images/` and `masks/` with cases named c0, c1 and so on."""
    for index, mask in enumerate(masks):
        shape = mask.size[::-1] if isinstance(mask, Image.Image) else mask.shape[:2]
        save(folder / "images" / f"c{index}.png", picture(index, shape))
        save(folder / "masks" / f"c{index}{suffix}", mask, **options)
    return folder


def cases_named(folder, names, *, image="images/{}.png", mask="masks/{}.png"):
    """A picture of its own and a box for each name."""
    for index, name in enumerate(names):
        save(folder / image.replace("{}", name), picture(index))
        save(folder / mask.replace("{}", name), box())
    return folder


def masks_of(data, index=0):
    """One case's masks, by structure."""
    return dict(zip(data.structures, data.read_masks(data.cases[index]), strict=True))
