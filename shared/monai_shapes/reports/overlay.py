"""Masks drawn over their image, and many such pictures on one sheet."""

import math
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from .text import printable

# One for each structure, in order. They stand out on grey, pink and brown tissue.
STRUCTURE_COLOURS = ("#00e5ff", "#ffd600", "#ff4fd8", "#69f04a", "#ff8a30", "#9d8cff", "#ff5252", "#3d8bff")
TINT = 0.3
CAPTION_HEIGHT = 22
GAP = 6


def overlay(
    image: np.ndarray, truth: np.ndarray, prediction: np.ndarray | None = None, *, size: int = 384
) -> Image.Image:
    """The truth as a tint and the prediction as a line, in each structure's colour.

    `image` is uint8 `(H, W)` or `(H, W, 3)` and the masks are `(S, H, W)`. The picture has the masks' aspect,
    and its longer side is `size`.
    """
    height, width = (max(1, round(side * size / max(truth.shape[1:]))) for side in truth.shape[1:])
    resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    canvas = np.array(resized.convert("RGB"))
    for mask, colour in _coloured(truth, width, height):
        canvas[mask] = (1 - TINT) * canvas[mask] + TINT * np.array(colour)
    if prediction is not None:
        for mask, colour in _coloured(prediction, width, height):
            outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.polylines(canvas, outlines, True, (0, 0, 0), 3, cv2.LINE_AA)
            cv2.polylines(canvas, outlines, True, colour, 2)
    return Image.fromarray(canvas)


def contact_sheet(tiles: dict[str, Image.Image], *, size: int = 256) -> Image.Image:
    """The pictures in a grid of `size`-pixel squares, each above its caption."""
    columns = max(1, math.ceil(math.sqrt(len(tiles))))
    width, height = size + GAP, size + CAPTION_HEIGHT + GAP
    sheet = Image.new("RGB", (columns * width + GAP, math.ceil(len(tiles) / columns) * height + GAP), "white")
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 12)
    draw = ImageDraw.Draw(sheet)
    for index, (caption, tile) in enumerate(tiles.items()):
        x, y = GAP + index % columns * width, GAP + index // columns * height
        sheet.paste(ImageOps.pad(tile.convert("RGB"), (size, size), color="#202428"), (x, y))
        draw.text((x, y + size + 4), _shortened(printable(caption), font, size), fill="black", font=font)
    return sheet


def _coloured(masks: np.ndarray, width: int, height: int) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    for mask, colour in zip(np.asarray(masks, dtype=bool), cycle(STRUCTURE_COLOURS)):
        resized = cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        yield resized.view(bool), ImageColor.getrgb(colour)


def _shortened(caption: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """Without its middle, if need be: names differ at their ends."""
    text, kept = caption, len(caption) // 2
    while font.getlength(text) > width and kept > 1:
        kept -= 1
        text = f"{caption[:kept]}…{caption[-kept:]}"
    return text
