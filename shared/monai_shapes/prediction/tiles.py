"""Predicting a large view in overlapping tiles, blended as MONAI's sliding window blends them."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

OVERLAP = 0.25
SIGMA = 0.25  # of the Gaussian weights, as a share of a tile's side


def blend_tiles(
    view: np.ndarray, tile: Sequence[int], predict: Callable[[np.ndarray], np.ndarray], *, batch_size: int
) -> np.ndarray:
    """From `(C, H, W)` to float32 `(S, H, W)`. `predict` maps a batch of tiles `(B, C, h, w)` to its maps."""
    height, width = view.shape[1:]
    view = padded_to(view, tile)
    (rows, down), (columns, across) = (_along(*sides) for sides in zip(view.shape[1:], tile, strict=True))
    corners, blended = list(product(rows, columns)), None
    for start in range(0, len(corners), batch_size):
        batch = corners[start : start + batch_size]
        boxes = [np.s_[:, top : top + tile[0], left : left + tile[1]] for top, left in batch]
        predicted = predict(np.stack([view[box] for box in boxes]))
        if blended is None:
            blended = np.zeros((predicted.shape[1], *view.shape[1:]), np.float32)
        for box, (top, left), maps in zip(boxes, batch, predicted, strict=True):
            blended[box] += maps * np.outer(down[top], across[left])
    assert blended is not None
    return blended[:, :height, :width]


def padded_to(view: np.ndarray, tile: Sequence[int]) -> np.ndarray:
    """`(C, H, W)`, with zeros below and to the right if it is smaller than a tile."""
    missing = np.maximum(np.subtract(tile, view.shape[1:]), 0)
    return np.pad(view, [(0, 0), (0, missing[0]), (0, missing[1])]) if missing.any() else view


def _along(length: int, side: int) -> tuple[list[int], dict[int, np.ndarray]]:
    """Where the tiles start on one axis, and each one's share of its pixels. The shares add up to 1."""
    starts = [*range(0, length - side, int(side * (1 - OVERLAP))), length - side]
    bell = np.exp(-0.5 * ((np.arange(side, dtype=np.float32) - (side - 1) / 2) / (SIGMA * side)) ** 2)
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + side] += bell
    return starts, {start: bell / total[start : start + side] for start in starts}
