"""A case under its true and its predicted masks."""

import numpy as np
from PIL import Image

from ..data.cases import Case, LabelledData
from ..data.formats.scan import LOOP
from ..data.formats.slicing import telling_slices
from ..data.plan import Plan, picture_of
from .overlay import contact_sheet, overlay

SIZE, SLICE_SIZE, SLICES = 384, 256, 4


def case_picture(data: LabelledData, case: Case, masks: np.ndarray, plan: Plan) -> Image.Image:
    """Of a stack, it shows labelled slices at even steps through the errors."""
    scan, truth = data.read_scan(case), data.read_masks(case)
    if not scan.stack:
        return overlay(picture_of(scan, SIZE, plan.window), truth, masks, size=SIZE)
    slicing, errors = case.shown_in(plan.plane), (masks != truth).max(axis=0)
    if (ignored := data.read_ignored(case)) is not None:
        errors &= ~ignored
    tiles = {}
    for index in telling_slices(slicing.of_pixels(errors if errors.any() else truth.max(axis=0)), SLICES):
        picture = picture_of(slicing.shown_scan(scan, index), SLICE_SIZE, plan.window)
        shown = (np.stack([slicing.shown(mask, index) for mask in own]) for own in (truth, masks))
        caption = f"{'Frame' if scan.stack == LOOP else 'Slice'} {slicing.stored_index(index)}"
        tiles[caption] = overlay(picture, *shown, size=SLICE_SIZE)
    return contact_sheet(tiles, size=SLICE_SIZE)
