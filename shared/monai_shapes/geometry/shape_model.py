"""A statistical shape model with several classes: Procrustes alignment, clustering, and PCA per cluster.

A shape is a row of corresponding points, each the complex number x + iy, so that a turn is a product.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

from ..errors import InputError

MAX_CLUSTERS = 100
# Linkage needs every pair's distance. Further shapes join the nearest cluster, at a linear cost.
MAX_LINKED_SHAPES = 5000
ALIGNMENT_ROUNDS = 5
NEGLIGIBLE_VARIANCE = 1e-12


@dataclass(frozen=True)
class ShapeModel:
    """Cluster k, the largest first, holds the shapes `means[k] + b @ modes[k]`, up to their pose.

    `means` is `(K, P)` and `modes` is `(K, T, P)`. A mode's length is one standard deviation, and a cluster
    that needs fewer than T is padded with zeros. `members` gives each shape's cluster, or −1 if it was NaN.
    """

    means: np.ndarray
    modes: np.ndarray
    members: np.ndarray


def fit_shape_model(
    shapes: np.ndarray, *, clusters: int | None = None, variance: float = 0.995
) -> ShapeModel:
    """Fit to shapes `(N, P)`, such as those of `mask_landmarks`, leaving out the NaN rows of empty masks.

    `clusters` is the most to make, and by default follows `choose_clusters`. Each keeps the modes that
    explain `variance` of it, so a cluster of one shape has none.
    """
    present = np.isfinite(shapes).all(1)
    if not present.any():
        raise InputError("A shape model needs at least one mask that is not empty.")
    if clusters is not None and clusters < 1:
        raise InputError(f"`clusters` must be at least 1, not {clusters}.")
    aligned = align(shapes[present])
    labels = _cluster(aligned, clusters)
    groups = _groups(aligned, labels)
    modes = [principal_modes(group, variance) for group in groups]
    most = max(map(len, modes))
    members = np.full(len(shapes), -1)
    members[present] = labels
    return ShapeModel(
        means=_centres(aligned, labels),
        modes=np.stack([np.pad(own, ((0, most - len(own)), (0, 0))) for own in modes]),
        members=members,
    )


def standardise(shapes: np.ndarray) -> np.ndarray:
    """Centre each shape and scale it to unit norm."""
    centred = shapes - shapes.mean(-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def procrustes_distances(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """min over θ of Σ |a − e^{iθ}b|² = 2 − 2|⟨a, b⟩|, for every pair of standardised shapes: `(N, M)`."""
    return 2 - 2 * np.abs(standardise(shapes) @ standardise(others).conj().T)


def nearest_cluster(shapes: np.ndarray, means: np.ndarray) -> np.ndarray:
    return procrustes_distances(shapes, means).argmin(1)


def align(shapes: np.ndarray) -> np.ndarray:
    """Generalised Procrustes analysis: standardise, then turn each shape onto their mean."""
    aligned = standardise(shapes)
    for _ in range(ALIGNMENT_ROUNDS):
        aligned = aligned * np.exp(1j * np.angle(aligned.conj() @ aligned.mean(0)))[:, None]
    return aligned


def choose_clusters(aligned: np.ndarray, tree: np.ndarray) -> np.ndarray:
    """The cut into 2 to 100 clusters at which the distances between their centres vary most."""
    cuts = (_cut(tree, count) for count in range(2, min(MAX_CLUSTERS, len(aligned)) + 1))
    return max(cuts, key=lambda labels: _spread(_centres(aligned, labels)))


def principal_modes(shapes: np.ndarray, variance: float) -> np.ndarray:
    """The fewest principal components that explain `variance`, each one standard deviation long."""
    deviations = _real(shapes - shapes.mean(0)) / np.sqrt(max(len(shapes) - 1, 1))
    _, spreads, directions = np.linalg.svd(deviations, full_matrices=False)
    unexplained = np.cumsum(spreads[::-1] ** 2)[::-1]
    needed = unexplained > max((1 - variance) * unexplained[0], NEGLIGIBLE_VARIANCE)
    # A component's sign is arbitrary: fix it, so that every machine fits the same model.
    signs = np.sign(directions[np.arange(len(directions)), np.abs(directions).argmax(1)])
    return np.ascontiguousarray((directions * (signs * spreads)[:, None])[needed]).view(complex)


def _cluster(aligned: np.ndarray, count: int | None) -> np.ndarray:
    if aligned.var(0).sum() < NEGLIGIBLE_VARIANCE:
        return np.zeros(len(aligned), dtype=int)
    chosen = np.linspace(0, len(aligned) - 1, min(len(aligned), MAX_LINKED_SHAPES)).round().astype(int)
    linked = aligned[chosen]
    tree = linkage(_distances(linked), method="complete")
    cut = choose_clusters(linked, tree) if count is None else _cut(tree, count)
    labels = nearest_cluster(aligned, _centres(linked, cut))
    labels[chosen] = cut
    rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return rank[labels]


def _cut(tree: np.ndarray, count: int) -> np.ndarray:
    return fcluster(tree, count, criterion="maxclust") - 1


def _groups(shapes: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    return [shapes[labels == label] for label in range(labels.max() + 1)]


def _centres(shapes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([group.mean(0) for group in _groups(shapes, labels)])


def _spread(centres: np.ndarray) -> float:
    return float(_distances(centres).var()) if len(centres) > 1 else 0.0


def _distances(aligned: np.ndarray) -> np.ndarray:
    """Σ |a − b|² for every pair of shapes that are already aligned."""
    return pdist(_real(aligned), "sqeuclidean")


def _real(shapes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(shapes, dtype=complex).view(float)
