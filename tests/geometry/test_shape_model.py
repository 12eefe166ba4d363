import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist

from monai_shapes.errors import InputError
from monai_shapes.geometry import shape_model
from monai_shapes.geometry.shape_model import align, fit_shape_model, principal_modes, procrustes_distances

CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)


def flowers(petals, noise=0.01):
    """One shape for each number of petals, in a random pose."""
    random = np.random.default_rng(0)
    shapes = CIRCLE * (1 + 0.3 * (CIRCLE ** np.array(petals)[:, None]).real)
    shapes = shapes + noise * random.normal(size=(len(shapes), 64)).view(complex)
    size, turn, shift = random.uniform(-1, 1, (3, len(shapes), 1))
    return shapes * np.exp(size + 1j * turn) + 5 * shift


def real(shapes):
    return np.concatenate([shapes.real, shapes.imag], -1)


def test_the_distance_agrees_with_scipy():
    shapes = flowers([2, 3])
    disparity = procrustes(*np.stack([shapes.real, shapes.imag], -1))[2]
    # SciPy also fits a scale, which turns 2 − 2 cos ρ into sin² ρ.
    assert procrustes_distances(shapes, shapes)[0] == pytest.approx([0, 2 - 2 * np.sqrt(1 - disparity)])


def test_alignment_removes_the_pose():
    aligned = align(flowers([3] * 6, noise=0))
    assert np.abs(aligned - aligned[0]).max() < 1e-12
    assert np.linalg.norm(aligned[0]) == pytest.approx(1)


@pytest.mark.parametrize("linked", [5000, 12])
def test_clusters_recover_the_families_largest_first(linked, monkeypatch):
    monkeypatch.setattr(shape_model, "MAX_LINKED_SHAPES", linked)
    model = fit_shape_model(flowers([2] * 5 + [3] * 15 + [5] * 10), clusters=3)
    assert model.members.tolist() == [2] * 5 + [0] * 15 + [1] * 10
    assert procrustes_distances(model.means, flowers([3, 5, 2], noise=0)).diagonal().max() < 1e-3


def test_the_number_of_clusters_maximises_the_variance_of_their_distances():
    shapes = flowers([2] * 22 + [3, 5])
    aligned = real(align(shapes))
    cuts = cut_tree(linkage(aligned, "complete")).T[:-1]
    centres = [[aligned[cut == label].mean(0) for label in set(cut)] for cut in cuts]
    best = max(centres, key=lambda means: pdist(means, "sqeuclidean").var())
    assert 2 < len(fit_shape_model(shapes).means) == len(best) < 24


def test_modes_are_the_covariance_s_leading_eigenvectors():
    random = np.random.default_rng(0)
    shapes = (random.normal(size=(200, 4)) * [3, 2, 1, 0.01]) @ CIRCLE ** np.arange(2, 6)[:, None]
    variances, directions = np.linalg.eigh(np.cov(real(shapes).T))
    modes = real(principal_modes(shapes, 0.995))
    assert np.abs(modes @ directions[:, :-4:-1]) == pytest.approx(
        np.diag(np.sqrt(variances[:-4:-1])), abs=1e-8
    )


def test_a_cluster_of_one_is_its_shape_without_modes():
    shapes = flowers([2, 2, 2, 5])
    model = fit_shape_model(shapes, clusters=2)
    assert model.means[1] == pytest.approx(align(shapes)[3])
    assert model.modes.any(2).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_copies_of_one_shape_make_one_cluster(count):
    model = fit_shape_model(np.tile(CIRCLE, (count, 1)))
    assert model.modes.shape == (1, 0, 32)


def test_empty_masks_are_left_out():
    shapes = flowers([2, 2, 3])
    empty = np.full((1, 32), np.nan)
    model = fit_shape_model(np.concatenate([empty, shapes]), clusters=2)
    assert model.members.tolist() == [-1, 0, 0, 1]
    assert model.means == pytest.approx(fit_shape_model(shapes, clusters=2).means)
    with pytest.raises(InputError, match="not empty"):
        fit_shape_model(empty)
