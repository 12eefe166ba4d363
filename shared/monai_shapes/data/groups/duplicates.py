"""Finding copies of one picture: cropped, scaled, recompressed, annotated, mirrored, inverted or letterboxed.

Thumbnails propose pairs, and `likeness.py` decides. Thumbnails cannot decide alone, nor can keypoints: all
endoscopy frames look alike from afar, and all carry the same on-screen text.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from ..cases import Case, LabelledData
from ..formats.scan import ORIENTATIONS, upright
from ..inspection import image_inspector
from ..store import digest, in_threads, remembered
from .likeness import ALIGNED_AGREEMENT, MIN_TEXTURE, UNMOVED_AGREEMENT, Features, describe, is_same_picture

NEIGHBOURS = 5  # proposed for each image
CROWD = 3  # so many copies take each other's places among the neighbours, and get further ones
TURNED_SIMILARITY = 0.85  # a mirrored, rotated or inverted thumbnail is proposed only when it is this alike
BLOCK = 256  # thumbnails compared with all others at a time
BAR_TOLERANCE, MIN_BARS = 6, 0.08  # grey levels, and a share of the side

Pair = tuple[int, int]


class Proposal(NamedTuple):
    one: int
    other: int
    orientation: int = 1  # turns the first into the second
    inverted: bool = False


def duplicate_pairs(data: LabelledData) -> list[Pair]:
    """Pairs of indices into `data.cases`. A chain of pairs joins all the copies of one picture."""
    return copies_among(data.cases, data.channel_files)


def copies_among(cases: Sequence[Case], files: int) -> list[Pair]:
    first: dict[str, int] = {}
    same = [(first.setdefault(case.pixel_hash, index), index) for index, case in enumerate(cases)]
    distinct = list(first.values())
    key = digest(list(first), ALIGNED_AGREEMENT, UNMOVED_AGREEMENT, CROWD, MIN_BARS)
    near = remembered("duplicates", key, lambda: _search([cases[i] for i in distinct], files))
    return [(a, b) for a, b in same if a != b] + [(distinct[a], distinct[b]) for a, b in near]


def linked_groups(links: Sequence[Iterable[str]], pairs: Iterable[Pair] = ()) -> list[int]:
    """For each item, a number that it shares with those that a common link or a pair joins it to."""
    first: dict[str, int] = {}
    linked = [(first.setdefault(link, index), index) for index, own in enumerate(links) for link in own]
    return _components(len(links), [*linked, *pairs]).tolist()


def _components(count: int, pairs: Iterable[Pair]) -> np.ndarray:
    """For each item, the number of its connected component. They count from 0, in the order of the items."""
    ones, others = np.array(list(pairs), np.int32).reshape(-1, 2).T
    return scipy.sparse.csgraph.connected_components(
        scipy.sparse.coo_array((np.ones(len(ones)), (ones, others)), (count, count)), directed=False
    )[1]


def _search(cases: list[Case], files: int) -> list[Pair]:
    previews = image_inspector(files=files)

    def views_of(case: Case) -> list[np.ndarray]:
        grey = previews.array(case.image, "preview", case.pixel_hash)
        return [grey, *_without_bars(grey)]

    def confirm(proposal: Proposal) -> bool:
        one, other, orientation, inverted = proposal
        if orientation == 1 and not inverted:
            return is_same_picture(features[one], features[other])
        grey = upright(views_of(cases[owners[one]])[one >= len(cases)], orientation)
        return is_same_picture(describe(np.ascontiguousarray(~grey if inverted else grey)), features[other])

    described = list(in_threads(lambda case: list(map(describe, views_of(case))), cases, "Describing images"))
    # The whole images come first, then those that have bars once more, without them.
    owners = np.array([*range(len(cases)), *(index for index, own in enumerate(described) if own[1:])])
    features: list[Features] = [own[0] for own in described] + [view for own in described for view in own[1:]]
    thumbnails = np.stack([feature.thumbnail for feature in features])
    whole = np.arange(len(cases))
    proposals = _propose(thumbnails[whole], whole, whole, NEIGHBOURS)
    proposals |= _propose(thumbnails, np.arange(len(cases), len(owners)), owners, 1, TURNED_SIMILARITY)
    pairs: set[Pair] = set()
    tried: set[Proposal] = set()
    while fresh := sorted(proposals - tried):
        tried |= proposals
        verdicts = in_threads(confirm, fresh, "Finding duplicates")
        found = [owners[list(p[:2])] for p, same in zip(fresh, verdicts, strict=True) if same]
        pairs |= {(int(min(pair)), int(max(pair))) for pair in found}
        groups = _components(len(cases), pairs)
        grown = np.isin(groups, groups[[pair[0] for pair in found]]) & (np.bincount(groups)[groups] >= CROWD)
        proposals = _propose(thumbnails[whole], whole[grown], groups, NEIGHBOURS)
    return sorted(pairs)


def _without_bars(grey: np.ndarray) -> list[np.ndarray]:
    """The picture inside a letterbox, if there is one, at the preview's size."""
    inside = grey
    for _ in range(2):
        varied = np.flatnonzero(np.ptp(inside, axis=1) > BAR_TOLERANCE)
        if len(varied) and len(inside) / 4 < varied[-1] - varied[0] < (1 - MIN_BARS) * len(inside):
            inside = inside[varied[0] : varied[-1] + 1]
        inside = inside.T
    # Plain drawings of one shape look alike once they are cut out.
    if inside.shape == grey.shape or np.mean(inside[1:] != inside[:-1]) < MIN_TEXTURE / 2:
        return []
    return [cv2.resize(inside, grey.shape, interpolation=cv2.INTER_CUBIC)]


def _propose(
    thumbnails: np.ndarray, askers: np.ndarray, groups: np.ndarray, neighbours: int, least: float = -1
) -> set[Proposal]:
    """For each asker, the likeliest copies outside its own group."""
    flat, proposals = thumbnails.reshape(len(thumbnails), -1), set()
    for start in range(0, len(askers), BLOCK):
        own = askers[start : start + BLOCK]
        rows, block, known = (
            np.arange(len(own)),
            np.moveaxis(thumbnails[own], 0, -1),
            groups[own, None] == groups,
        )
        for orientation in ORIENTATIONS:
            similarity = upright(block, orientation).reshape(-1, len(own)).T @ flat.T
            similarity[known] = 0
            opposite = similarity.argmin(axis=1)
            alike = similarity[rows, opposite] < -TURNED_SIMILARITY
            proposals |= {Proposal(a, b, orientation, True) for a, b in np.c_[own, opposite][alike].tolist()}
            similarity[known] = -np.inf
            for _ in range(neighbours if orientation == 1 else 1):
                nearest = similarity.argmax(axis=1)
                alike = similarity[rows, nearest] > (least if orientation == 1 else TURNED_SIMILARITY)
                similarity[rows, nearest] = -np.inf
                for a, b in np.c_[own, nearest][alike].tolist():
                    proposals.add(
                        Proposal(min(a, b), max(a, b)) if orientation == 1 else Proposal(a, b, orientation)
                    )
    return proposals
