import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from monai_shapes.data import cases, inspection
from monai_shapes.data.cache import cached_pixels
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.data.formats.reading import read_scan
from monai_shapes.data.masks import facts
from monai_shapes.data.phantoms import write_phantoms
from monai_shapes.errors import InputError
from tests.data.makers import box, pairs, picture, save, to_grid


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MONAI_SHAPES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded."""
    names = []

    def counting(read):
        return lambda path, **options: names.append(path.name) or read(path, **options)

    monkeypatch.setattr(inspection, "read_scan", counting(inspection.read_scan))
    monkeypatch.setattr(cases, "read_scan", counting(cases.read_scan))
    monkeypatch.setattr(facts, "read_values", counting(facts.read_values))
    return names


@pytest.mark.parametrize("announced", [None, 48, 256])
def test_the_cache_holds_what_inference_would_see(tmp_path, announced):
    data = open_dataset(write_phantoms(tmp_path / "set", count=3, colour=True, structures=3), size=announced)
    images, labels = cached_pixels(data, 48)
    assert images.shape == labels.shape == (3, 3, 48, 48)
    for case, image, label in zip(data.cases, images, labels, strict=True):
        assert np.array_equal(image, to_grid(read_scan(case.image), size=48, channels=3))
        rows, columns = (((np.arange(48) + 0.5) * length / 48).astype(int) for length in case.shape)
        assert np.array_equal(label, data.read_masks(case)[:, rows][:, :, columns])


def test_each_file_is_decoded_once_and_again_only_when_it_changes(tmp_path, decoded, cache):
    folder = pairs(tmp_path / "set", [box()] * 5, suffix=".bmp")

    def start():
        decoded.clear()
        data = open_dataset(folder, size=32)
        assign_folds(data)
        return data.fingerprint, cached_pixels(data, 32)[1]

    fingerprint, labels = start()
    assert len(decoded) == len(set(decoded)) == 10
    assert start()[0] == fingerprint
    assert decoded == []

    path = folder / "masks" / "c2.bmp"
    before = path.stat()
    save(path, box()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    changed, new_labels = start()
    assert decoded == ["c2.bmp"]
    assert changed != fingerprint
    assert (new_labels != labels).any(axis=(1, 2, 3)).tolist() == [False, False, True, False, False]
    assert len(list(cache.rglob("*.bytes"))) == 2


def test_a_window_has_its_own_pixels(tmp_path):
    folder = pairs(tmp_path / "set", [box()])
    assert cached_pixels(open_dataset(folder), 32)[0].max() == 255
    assert cached_pixels(open_dataset(folder, window=(0, 2550)), 32)[0].max() <= 26


def test_a_damaged_or_cleared_cache_is_rebuilt(tmp_path, cache):
    data = open_dataset(pairs(tmp_path / "set", [box()] * 5), size=32)
    expected, splits = np.array(cached_pixels(data, 32)), assign_folds(data)
    for path in filter(lambda path: path.is_file(), cache.rglob("*")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    assert np.array_equal(cached_pixels(open_dataset(data.root), 32), expected)
    assert assign_folds(data).equals(splits)
    shutil.rmtree(cache)
    assert np.array_equal(cached_pixels(data, 32), expected)


def test_a_file_that_changes_during_a_run_is_noticed(tmp_path):
    data = open_dataset(pairs(tmp_path / "set", [box()]))
    save(data.cases[0].image, picture(9))
    with pytest.raises(InputError, match="has changed"):
        cached_pixels(data, 32)


def test_only_the_user_can_enter_the_cache(tmp_path, cache):
    open_dataset(pairs(tmp_path / "set", [box()]))
    assert [path.stat().st_mode & 0o777 for path in (cache, *cache.iterdir())] == [0o700, 0o700]


@pytest.mark.slow
def test_processes_that_start_together_agree():
    code = (
        "from monai_shapes.data import cache, dataset, folds; data = dataset.open_dataset(None);"
        "print([int(a.sum()) for a in cache.cached_pixels(data, 64)], folds.assign_folds(data).to_csv())"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)]
    outputs = {process.communicate()[0] for process in processes}
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len(outputs) == 1
