"""Finding images that show the same picture: cropped, scaled, recompressed, annotated, mirrored or turned.

Thumbnails propose pairs, keypoints align each pair, and the fine detail decides. Neither of the first two
can decide alone: all endoscopy frames look alike from afar, and all carry the same on-screen text.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ..cases import Case, LabelledData
from ..formats.scan import ORIENTATIONS, upright
from ..inspection import PREVIEW_SIZE, image_inspector
from ..store import digest, in_threads, remembered

THUMBNAIL_SIZE, DETAIL_SIZE = 16, PREVIEW_SIZE // 2
NEIGHBOURS = 5  # proposed for each image
TURNED_SIMILARITY = 0.85  # a mirrored or turned thumbnail is proposed only when it is this alike
BLOCK = 256  # thumbnails compared with all others at a time
KEYPOINTS, MIN_MATCHES = 250, 20
MAX_SHIFT, MAX_STRETCH, MIN_OVERLAP = PREVIEW_SIZE // 4, 1.65, 0.4
FLAT = 0.25  # grey levels; weaker detail has no sign
MIN_TEXTURE = 0.5  # images with less texture than this share of their area need a closer agreement
MIN_CROSSINGS = 0.03  # with fewer, the image is a plain drawing, and like any other of that shape
# Borders and on-screen text agree without any alignment, so that takes more.
ALIGNED_AGREEMENT, UNMOVED_AGREEMENT = 0.3, 0.5


@dataclass(frozen=True)
class Features:
    thumbnail: np.ndarray  # band-passed, of unit length
    signs: np.ndarray  # of the fine detail: -1, 0 or 1
    crossings: float  # how often the sign changes from one pixel to the next
    points: np.ndarray
    descriptors: np.ndarray


def duplicate_pairs(data: LabelledData) -> list[tuple[int, int]]:
    """Pairs of indices into `data.cases`. A chain of pairs joins all the copies of one picture."""
    first: dict[str, int] = {}
    same = [(first.setdefault(case.pixel_hash, index), index) for index, case in enumerate(data.cases)]
    distinct = list(first.values())
    key = digest(list(first), ALIGNED_AGREEMENT, UNMOVED_AGREEMENT)
    near = remembered(
        "duplicates", key, lambda: _search([data.cases[i] for i in distinct], data.channel_files)
    )
    return [(a, b) for a, b in same if a != b] + [(distinct[a], distinct[b]) for a, b in near]


def describe(grey: np.ndarray) -> Features:
    """The features of a uint8 image of PREVIEW_SIZE²."""
    half = cv2.resize(grey, (DETAIL_SIZE, DETAIL_SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    coarse = _band_pass(
        cv2.resize(half, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA), 0.5, 2
    )
    coarse = np.sign(coarse) * np.sqrt(np.abs(coarse))
    coarse -= coarse.mean()
    detail = _band_pass(half, 0.75, 2.5)
    signs = (detail > FLAT).astype(np.int8) - (detail < -FLAT)
    detector = cv2.ORB.create(KEYPOINTS, nlevels=2, edgeThreshold=16, fastThreshold=7)
    keypoints, descriptors = detector.detectAndCompute(grey, None)
    return Features(
        thumbnail=coarse / max(float(np.linalg.norm(coarse)), 1e-6),
        signs=signs,
        crossings=float(np.mean(signs[1:] * signs[:-1] < 0) + np.mean(signs[:, 1:] * signs[:, :-1] < 0)),
        points=np.reshape(cv2.KeyPoint.convert(keypoints), (-1, 2)),
        descriptors=descriptors,
    )


def is_same_picture(one: Features, other: Features) -> bool:
    if min(one.crossings, other.crossings) < MIN_CROSSINGS:
        return False
    if _agreement(one.signs, other.signs) > UNMOVED_AGREEMENT:
        return True
    transform = _alignment(one, other)
    if transform is None:
        return False
    # Signs are shifted to 1, 2 and 3, so that 0 marks what lies outside.
    moved = cv2.warpAffine(
        (one.signs + 2).view(np.uint8), transform, one.signs.shape, flags=cv2.INTER_NEAREST
    )
    overlap = moved > 0
    if overlap.mean() < MIN_OVERLAP:
        return False
    return _agreement(moved.view(np.int8)[overlap] - 2, other.signs[overlap]) > ALIGNED_AGREEMENT


def _search(cases: list[Case], files: int) -> list[tuple[int, int]]:
    previews = image_inspector(files=files)

    def features_of(case: Case, orientation: int = 1) -> Features:
        grey = previews.array(case.image, "preview", case.pixel_hash)
        return describe(np.ascontiguousarray(upright(grey, orientation)))

    def confirm(proposal: tuple[int, int, int]) -> bool:
        one, other, orientation = proposal
        turned = features[one] if orientation == 1 else features_of(cases[one], orientation)
        return is_same_picture(turned, features[other])

    features = list(in_threads(features_of, cases, "Describing images"))
    proposals = _propose(np.stack([feature.thumbnail for feature in features]))
    verdicts = in_threads(confirm, proposals, "Finding duplicates")
    return sorted({proposal[:2] for proposal, same in zip(proposals, verdicts, strict=True) if same})


def _propose(thumbnails: np.ndarray) -> list[tuple[int, int, int]]:
    """Likely pairs, each with the orientation that turns the first image into the second."""
    count, proposals = len(thumbnails), set()
    flat, neighbours = thumbnails.reshape(count, -1), min(NEIGHBOURS, count - 1)
    for start in range(0, count if neighbours else 0, BLOCK):
        block = np.moveaxis(thumbnails[start : start + BLOCK], 0, -1)
        rows: np.ndarray = np.arange(block.shape[-1])
        similarity = flat[start : start + BLOCK] @ flat.T
        similarity[rows, start + rows] = -np.inf
        for _ in range(neighbours):
            nearest = similarity.argmax(axis=1)
            similarity[rows, nearest] = -np.inf
            proposals |= {(min(a, b), max(a, b), 1) for a, b in enumerate(nearest.tolist(), start)}
        for orientation in list(ORIENTATIONS)[1:]:
            # Later images are enough: the pair's first image proposes it.
            similarity = upright(block, orientation).reshape(-1, len(rows)).T @ flat[start:].T
            similarity[rows, rows] = -np.inf
            nearest = similarity.argmax(axis=1)
            alike = rows[similarity[rows, nearest] > TURNED_SIMILARITY]
            proposals |= {(start + int(row), start + int(nearest[row]), orientation) for row in alike}
    return sorted(proposals)


def _alignment(one: Features, other: Features) -> np.ndarray | None:
    """The affine map from one image's detail to the other's, if enough keypoints agree on a modest one."""
    if min(len(one.points), len(other.points)) < MIN_MATCHES:
        return None
    distances, nearest = cv2.batchDistance(
        one.descriptors, other.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    targets = other.points[nearest[:, 0].astype(int)]
    distinctive = distances[:, 0] < 0.85 * distances[:, 1]
    matched = distinctive & (np.abs(targets - one.points).max(axis=1) < MAX_SHIFT)
    if matched.sum() < MIN_MATCHES:
        return None
    source, target = ((points[matched] - 0.5) / 2 for points in (one.points, targets))
    transform, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=1.25, maxIters=200)
    if transform is None or not np.isfinite(transform).all():
        return None
    most, least = np.linalg.svd(transform[:, :2], compute_uv=False)
    return transform if 1 / MAX_STRETCH < least <= most < MAX_STRETCH else None


def _agreement(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation of two arrays of signs, lowered where most of them are flat."""
    x, y = one.ravel().astype(np.float32), other.ravel().astype(np.float32)
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / max(np.sqrt((x @ x) * (y @ y)), MIN_TEXTURE * len(x)))


def _band_pass(image: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), fine) - cv2.GaussianBlur(image, (0, 0), coarse)
