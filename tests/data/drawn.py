"""Data sets that each call for another plan."""

import json

import cv2
import numpy as np

from tests.data.makers import save, save_nifti


def disc(shape, centre, radius):
    return cv2.circle(np.zeros(shape, np.uint8), tuple(map(int, centre)), radius, 1, -1)


def texture(mask, random, contrast=90):
    coarse = random.integers(0, 120, (24, 24), np.uint8)
    return cv2.resize(coarse, mask.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 160) + contrast * (
        mask > 0
    ).view(np.uint8)


def write(folder, draw, count=6, **description):
    """`draw` makes a mask from a random generator."""
    for index in range(count):
        mask = draw(random := np.random.default_rng(index))
        save(folder / f"images/c{index}.png", texture(mask, random))
        save(folder / f"masks/c{index}.png", mask)
    if description:
        (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def blob(random, shape=(300, 300), radius=50):
    return disc(shape, random.uniform(radius, np.array(shape[::-1]) - radius), radius)


def speck(random):
    return blob(random, (900, 900), radius=3)


def vessels(random, side=700):
    lines = [random.integers(0, side, (6, 2)).astype(np.int32) for _ in range(4)]
    return cv2.polylines(np.zeros((side, side), np.uint8), lines, False, 1, 2)


def write_ct(folder, *, tissue, lesion, spacings=(1.0,) * 6, draw=blob):
    for index, spacing in enumerate(spacings):
        mask = draw(random := np.random.default_rng(index))
        pixels = np.where(mask, lesion, tissue) + random.normal(0, 8, mask.shape)
        pixels[:8] = -1000
        save_nifti(
            folder / f"images/c{index}.nii", pixels.T.astype(np.int16), np.diag([spacing, spacing, 1, 1])
        )
        save(folder / f"masks/c{index}.png", mask)
    (folder / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT"}}))
    return folder


def write_channel_files(folder, count=12):
    """The object shows in the last of four channels alone."""
    for index in range(count):
        mask = blob(random := np.random.default_rng(index), (64, 64), 14)
        for channel in range(4):
            save(folder / f"imagesTr/c{index}_{channel:04}.png", texture(mask * (channel == 3), random))
        save(folder / f"labelsTr/c{index}.png", mask)
    description = {"channel_names": dict(enumerate("abcd")), "labels": {"background": 0, "target": 1}}
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder
