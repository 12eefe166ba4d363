"""Whether two images show the same picture: keypoints align them, and the fine detail decides."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..inspection import PREVIEW_SIZE

THUMBNAIL_SIZE, DETAIL_SIZE = 16, PREVIEW_SIZE // 2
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
