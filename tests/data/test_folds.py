import csv
import itertools
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds, find_groups
from monai_shapes.data.groups.duplicates import duplicate_pairs
from monai_shapes.data.phantoms import draw_phantom
from monai_shapes.errors import InputError
from tests.data.makers import box, pairs, save


def add(folder, name, pixels, **options):
    save(folder / "images" / name, np.ascontiguousarray(pixels), **options)
    save((folder / "masks" / name).with_suffix(".png"), box(shape=pixels.shape[:2]))


def with_groups(folder, groups):
    pairs(folder, [box()] * len(groups))
    rows = [f"images/c{k}.png,masks/c{k}.png,{group}" for k, group in enumerate(groups)]
    (folder / "cases.csv").write_text("\n".join(["image,mask,group", *rows]))
    return open_dataset(folder)


def annotated(image):
    marked = cv2.putText(image.copy(), "RT 10:00", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)
    return cv2.line(marked, (50, 200), (300, 120), 255, 2)


COPIES = {
    "same.bmp": lambda image: image,
    "lossy.jpg": lambda image: image,
    "cropped.png": lambda image: image[15:-5, 8:-20],
    "small.png": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "brighter.png": lambda image: (255 * (image / 255) ** 0.7).astype(np.uint8),
    "annotated.png": annotated,
    "mirrored.png": np.fliplr,
    "turned.png": np.rot90,
}


def test_altered_copies_join_their_original_and_nothing_else(tmp_path):
    originals = [draw_phantom(np.random.default_rng(seed), scale=3)[0] for seed in range(24)]
    for index, image in enumerate(originals):
        add(tmp_path, f"{index:02d}.png", image)
    for index, (name, alter) in enumerate(COPIES.items()):
        add(tmp_path, f"{index:02d}_{name}", alter(originals[index]))
    splits = assign_folds(open_dataset(tmp_path))
    assert splits["group"].tolist() == [int(case[:2]) for case in splits["case"]]
    assert splits.groupby("group")["fold"].nunique().max() == 1


def test_similar_shapes_on_a_flat_ground_are_not_duplicates(tmp_path):
    for index in range(12):
        disc = cv2.circle(np.zeros((200, 240), np.uint8), (100 + 3 * index, 100), 40 + index, 200, -1)
        add(tmp_path, f"{index}.png", disc)
    add(tmp_path, "blank.png", np.zeros((200, 240), np.uint8))
    assert duplicate_pairs(open_dataset(tmp_path)) == []


def test_duplicates_join_the_users_groups(tmp_path):
    with_groups(tmp_path, ["a", "a", "b", "b", "c", ""])
    shutil.copy(tmp_path / "images" / "c1.png", tmp_path / "images" / "c2.png")
    assert find_groups(open_dataset(tmp_path)) == [0, 0, 0, 0, 1, 2]


def test_folds_depend_on_the_seed_but_not_on_the_order_or_place_of_the_files(tmp_path):
    data = with_groups(tmp_path / "here", [index // 2 for index in range(12)] + [""] * 8)
    table = shutil.copytree(tmp_path / "here", tmp_path / "there") / "cases.csv"
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *reversed(rows)]))
    moved = open_dataset(tmp_path / "there")
    assert moved.fingerprint == data.fingerprint
    assert assign_folds(moved).equals(assign_folds(data))
    assert not assign_folds(data, split_seed=1).equals(assign_folds(data))


def test_folds_stay_as_published(tmp_path):
    """Scores from different versions can be compared only while this holds."""
    folds = assign_folds(open_dataset(pairs(tmp_path, [box()] * 10)))["fold"]
    assert folds.tolist() == [3, 1, 1, 0, 2, 4, 3, 4, 0, 2]


@pytest.mark.parametrize("split", ["grouped", "random"])
def test_empty_masks_are_spread_evenly(tmp_path, split):
    data = open_dataset(pairs(tmp_path, [box(0)] * 5 + [box()] * 15))
    splits = assign_folds(data, split=split)
    empty = splits["case"].isin([f"c{index}" for index in range(5)])
    assert pd.crosstab(splits["fold"], empty).to_numpy().tolist() == [[3, 1]] * 5


def test_too_few_groups_stop_and_a_large_one_is_reported(tmp_path, caplog):
    data = with_groups(tmp_path, ["a"] * 8 + ["b", "c"])
    with pytest.raises(InputError, match="3 groups, too few for 5 folds"):
        assign_folds(data)
    assert sorted(assign_folds(data, folds=3)["fold"].value_counts()) == [1, 1, 8]
    assert "holds 8 cases" in caplog.text
    assert "Use fewer folds" in caplog.text
    assert assign_folds(data, split="random")["fold"].value_counts().tolist() == [2] * 5


@pytest.mark.slow
@pytest.mark.parametrize("include_normal", [False, True])
def test_busis_published_duplicates_are_found(real_data, include_normal):
    splits = assign_folds(open_dataset(real_data / "busi", include_normal=include_normal))
    group = dict(zip(splits["case"], splits["group"], strict=True))
    with (real_data / "busi-duplicates.csv").open(encoding="utf-8-sig") as file:
        copies = [row["Filename"].strip("{}").split("&") for row in csv.DictReader(file, delimiter=";")]
    published = [pair for names in copies for pair in itertools.combinations(group.keys() & names, 2)]
    found = sum(group[one] == group[other] for one, other in published)
    grouped = sum(size * (size - 1) // 2 for size in splits["group"].value_counts())
    print(f"{found} of {len(published)} published pairs are grouped, and {grouped - found} others")
    assert len(published) == (254 if include_normal else 195)
    assert found >= 0.95 * max(len(published), grouped)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cases"), [("busi", 647), ("kvasir", 1000), ("isic", 226), ("chest", 42)])
def test_real_data_gives_small_groups_and_even_folds(real_data, name, cases):
    data = open_dataset(real_data / name)
    splits = assign_folds(data)
    sizes, largest = splits["fold"].value_counts(), splits["group"].value_counts().max()
    copied = len(set(itertools.chain(*duplicate_pairs(data))))
    print(f"{name}: {copied} with a near-copy, groups up to {largest}, folds of {sizes.tolist()}")
    assert len(splits) == cases
    assert largest <= 20
    assert sizes.max() - sizes.min() <= 10
    assert splits.groupby("group")["fold"].nunique().max() == 1
