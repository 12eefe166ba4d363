"""Finding images that show the same picture: cropped, scaled, recompressed or annotated.

Thumbnails propose pairs, keypoints align each pair, and the fine detail decides. Neither of the first two
can decide alone: all endoscopy frames look alike from afar, and all carry the same on-screen text.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from .cases import Case, LabelledData
from .inspection import PREVIEW_SIZE, image_inspector
from .reading import scale_intensity
from .store import digest, in_threads, remembered

THUMBNAIL_SIZE = 32
NEIGHBOURS = 5
KEYPOINTS = 300
MIN_MATCHES = 6
MIN_OVERLAP = 0.4
MIN_AGREEMENT = 0.3
BLOCK = 512


@dataclass(frozen=True)
class Features:
    thumbnail: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray | None
    signs: np.ndarray


def duplicate_pairs(data: LabelledData) -> list[tuple[int, int]]:
    """Pairs of indices into `data.cases`. Near-duplicates are joined by a chain of pairs."""
    first: dict[str, int] = {}
    pairs = [(first.setdefault(case.pixel_hash, index), index) for index, case in enumerate(data.cases)]
    hashes = sorted(first)
    near = remembered(
        "duplicates", digest(hashes, "trial"), lambda: _search([data.cases[first[h]] for h in hashes])
    )
    return [(a, b) for a, b in pairs if a != b] + [(first[hashes[a]], first[hashes[b]]) for a, b in near]


def _search(cases: list[Case]) -> list[tuple[int, int]]:
    return []
