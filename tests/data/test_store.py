import os

from monai_shapes.data.store import cache_folder, digest, make_room


def test_the_cache_stays_within_its_limit_by_dropping_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("MONAI_SHAPES_CACHE", str(tmp_path))
    monkeypatch.setenv("MONAI_SHAPES_CACHE_GB", "3.5e-6")
    files = [cache_folder("grids") / f"{digest(index)}.bytes" for index in range(4)]
    for age, path in enumerate([*files, mine := cache_folder("grids") / "mine.txt"]):
        path.write_bytes(bytes(1000))
        os.utime(path, (1000 - age,) * 2)
    make_room(1000)
    assert [path.exists() for path in files] == [True, True, False, False]
    assert mine.exists()
