"""The signature distances between many masks, and how far each lies from the rest."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..geometry.disc import RINGS, SPOKES
from ..geometry.signature import CHUNK, POINTS, beltrami_coefficient, contour_series
from ..geometry.tracing import trace_outlines
from .signature_distance import crop_and_shrink

MOST_COMPARED = 1400  # Their pairs fit in a spreadsheet.
NEIGHBOUR_SHARE, FEWEST_NEIGHBOURS = 0.1, 3
TURNS = 512


def shape_outline(mask: np.ndarray) -> Tensor | None:
    """What `signature_distance` takes of a boolean mask, or None if that holds no shape."""
    if not mask.any():
        return None
    outlines, found = trace_outlines(torch.from_numpy(crop_and_shrink(mask))[None], POINTS)
    return outlines[0] if found else None


def oddness_and_distances(outlines: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray | None]:
    """Each shape's mean distance to the nearest tenth of the others, and all the distances `(N, N)`.

    Past `MOST_COMPARED` shapes, the others are an even sample of that many, and there is no table.
    """
    count = len(outlines)
    sample = np.linspace(0, count - 1, min(count, MOST_COMPARED)).round().astype(int)
    others = torch.cat(list(_modes([outlines[index] for index in sample])))
    neighbours = min(max(round(NEIGHBOUR_SHARE * len(sample)), FEWEST_NEIGHBOURS), len(sample) - 1)
    is_whole, oddness, table = count == len(sample), np.full(count, math.nan), []
    batches = others.split(CHUNK) if is_whole else _modes(outlines)
    for start, modes in zip(range(0, count, CHUNK), batches, strict=True):
        distances = _distances(modes, others)
        is_self = np.arange(start, start + len(modes))[:, None] == sample
        if neighbours:
            oddness[start : start + CHUNK] = np.sort(np.where(is_self, np.inf, distances))[
                :, :neighbours
            ].mean(1)
        table += [np.where(is_self, 0, distances)] * is_whole
    return oddness, np.concatenate(table) if is_whole else None


def _modes(outlines: Sequence[Tensor]) -> Iterator[Tensor]:
    """Batches `(B, K, 2 · RINGS)` of signatures in a basis where a turn by θ multiplies row k by e^{ikθ}."""
    orders = torch.fft.fftfreq(SPOKES, 1 / SPOKES).long() - 2
    for start in range(0, len(outlines), CHUNK):
        rings = beltrami_coefficient(
            contour_series(torch.stack(list(outlines[start : start + CHUNK]))), "rings"
        )
        waves = torch.fft.fft(rings.unflatten(1, (RINGS, SPOKES)), norm="ortho").mT / math.sqrt(
            RINGS * SPOKES
        )
        modes = waves.new_zeros(len(waves), int(orders.abs().max()) + 1, 2, RINGS)
        modes[:, orders.abs(), (orders < 0).long()] = torch.where(orders[:, None] < 0, waves.conj(), waves)
        yield modes.flatten(2)


def _distances(first: Tensor, second: Tensor) -> np.ndarray:
    """`(N, M)`, each at the best turn: the top of a parabola through the best three of `TURNS`."""
    spectra = torch.einsum("ikr,jkr->ijk", first.conj(), second).contiguous()
    spectra[..., 1:] /= 2
    likeness = torch.fft.irfft(spectra, TURNS, norm="forward").numpy()
    around = (likeness.argmax(2)[..., None] + np.array([-1, 0, 1])) % TURNS
    before, best, after = np.moveaxis(np.take_along_axis(likeness, around, 2), 2, 0)
    best = best + (after - before) ** 2 / (8 * (2 * best - before - after).clip(1e-9))
    own, theirs = (torch.view_as_real(modes).square().sum((1, 2, 3)).numpy() for modes in (first, second))
    return np.sqrt((own[:, None] + theirs - 2 * best).clip(0))
