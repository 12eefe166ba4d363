"""CVAT's XML for images."""

import re
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError
from ..inspection import FileFacts
from ..layouts.names import part_of
from ..masks.labels import structure_name
from ..masks.rules import DEFAULT_STRUCTURE
from .export import Export, Sheet
from .shapes import box, ellipse, from_runs, paste, polygon

LAYOUT = "CVAT"


def read_xml(export: Export, path: Path) -> None:
    try:
        top = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise InputError(f"{path}: it is not valid XML: {error}") from error
    if top.tag == "annotation" and top.find("object/bndbox") is not None:
        raise InputError(
            f"{path}: Pascal VOC's XML holds only bounding boxes; masks lie in SegmentationClass/"
        )
    if top.tag != "annotations":
        return
    with export.reading(path, LAYOUT):
        if top.find("track") is not None:
            raise ValueError('tracks in a video are not read; export it as "CVAT for images"')
        for name in top.iterfind("meta//labels/label/name"):
            export.declared.setdefault(structure_name(name.text or ""), set())
    for item in top.iterfind("image"):
        with export.reading(path, LAYOUT, item.get("name", "an image")):
            part = part_of([*path.relative_to(export.listing.root).parts, item.get("subset", "")])
            image = export.find(item.attrib["name"], path, part)
            sheet = export.sheet(
                image, path, (item.get("height"), item.get("width")), author=path.stem, part=part
            )
            for shape in sorted(item, key=lambda shape: int(shape.get("z_order", 0))):
                _add(sheet, shape.tag, shape.attrib)


def _add(sheet: Sheet, kind: str, shape: dict[str, str]) -> None:
    def numbers(*names: str) -> list[float]:
        return [float(text) for name in names for text in re.split(r"[,;]", shape[name])]

    label = shape.get("label") or DEFAULT_STRUCTURE
    if kind == "polygon":
        sheet.add(label, polygon(numbers("points")))
    elif kind == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        sheet.add(label, ellipse(x, y, radius_x, radius_y, float(shape.get("rotation", 0))))
    elif kind == "mask":
        sheet.add(label, partial(_runs, [*map(int, numbers("left", "top", "width", "height", "rle"))]))
    elif kind == "box":
        sheet.add_box(label, box(*numbers("xtl", "ytl", "xbr", "ybr")))
    else:
        sheet.skipped[kind] += 1


def _runs(numbers: list[int], canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
    left, top, width, height, *counts = numbers
    if width * height > 4 * canvas.size:
        raise ValueError("a mask is larger than the image")
    paste(canvas, from_runs(counts, (height, width)), left, top, ink)
