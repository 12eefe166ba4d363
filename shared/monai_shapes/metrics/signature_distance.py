"""How far apart the shapes of two masks are, whatever their place, size and direction."""

import math

import cv2
import numpy as np
import torch

from ..geometry.disc import aligned_difference
from ..geometry.signature import beltrami_coefficient, mask_series

LONGEST_SIDE = 512


def signature_distance(prediction: np.ndarray, truth: np.ndarray) -> float:
    """The root of mean |ΔB|² between the largest pieces of two bool masks `(H, W)`, at the best turn.

    It is 0 for similar shapes and below 2 for any. It is NaN if either mask is empty.
    """
    if not (prediction.any() and truth.any()):
        return math.nan
    solved = [mask_series(torch.from_numpy(crop_and_shrink(mask))[None]) for mask in (prediction, truth)]
    if not all(found for _, found in solved):
        return math.nan
    return math.sqrt(aligned_difference(*(beltrami_coefficient(series, "rings") for series, _ in solved)))


def crop_and_shrink(mask: np.ndarray) -> np.ndarray:
    """The bounding box of a bool mask that is not empty, as a soft mask of at most 512 pixels a side."""
    pixels = np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
    left, top, width, height = cv2.boundingRect(pixels)
    factor = math.ceil(max(width, height) / LONGEST_SIDE)
    # Whole blocks keep the aspect ratio exactly.
    box = np.pad(
        pixels[top : top + height, left : left + width], [(0, -height % factor), (0, -width % factor)]
    )
    size = (box.shape[1] // factor, box.shape[0] // factor)
    return cv2.resize(box * np.uint8(255), size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
