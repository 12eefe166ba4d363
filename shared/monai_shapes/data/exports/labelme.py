"""labelme's JSON, a file for each image."""

import base64
import math
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..inspection import FileFacts
from ..layouts.names import stem
from .export import Export
from .shapes import box, ellipse, paste, polygon


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_labelme(export: Export, path: Path, content: dict[str, Any]) -> None:
    with export.reading(path, "labelme"):
        # Renaming both files leaves the old name inside.
        suffix = Path(content["imagePath"]).suffix
        image = path.with_suffix(suffix)
        if image not in export.by_name.get(image.name.casefold(), ()):
            image = export.find(content["imagePath"], path)
        author = path.stem.removeprefix(stem(image)) if path.parent == image.parent else path.parent.name
        size = content.get("imageHeight"), content.get("imageWidth")
        sheet = export.sheet(image, path, size, author=author or image.parent.name)
        for shape in content["shapes"]:
            label, points, kind = shape["label"], shape["points"], shape.get("shape_type") or "polygon"
            label = "" if label is None else str(label)
            if kind == "polygon":
                sheet.add(label, polygon(points))
            elif kind == "circle":
                sheet.add(label, ellipse(*points[0], *[math.dist(*points)] * 2))
            elif kind == "mask":
                left, top = map(int, points[0])
                sheet.add(label, partial(_bitmap, base64.b64decode(shape["mask"]), left, top))
            elif kind == "rectangle":
                sheet.add_box(label, box(*np.min(points, axis=0), *np.max(points, axis=0)))
            else:
                sheet.skipped[str(kind)] += 1


def _bitmap(png: bytes, left: int, top: int, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
    bitmap = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if png else None
    if bitmap is None:
        raise ValueError("a mask in it is damaged")
    paste(canvas, bitmap > 0, left, top, ink)
