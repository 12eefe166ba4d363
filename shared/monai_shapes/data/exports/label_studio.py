"""Label Studio's JSON, with its polygons and brush strokes, or the brush PNGs that it exports apart."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from ...errors import InputError
from ..formats.reading import image_suffix
from ..inspection import FileFacts
from ..layouts.names import UPLOAD_PREFIX
from ..masks.rules import DEFAULT_STRUCTURE
from ..masks.values import read_values
from .export import Export, Sheet
from .shapes import box, ellipse, polygon

LAYOUT = "Label Studio"
SHAPE_KEYS = ("rle", "points", "x")
BRUSH_FILE = re.compile(r"task-(\d+)-annotation-(\d+)-by-(?:[^@]*@.*?\.[a-z]+|[^-]*)-[^-]*-(.+)-\d+\.png")


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and isinstance(first.get("data"), dict) and "id" in first


def read_label_studio(export: Export, path: Path, content: Any, brush_files: Sequence[Path]) -> None:
    brushes: dict[str, dict[str, list[tuple[str, Path]]]] = defaultdict(lambda: defaultdict(list))
    for file in brush_files:
        if match := BRUSH_FILE.fullmatch(file.name):
            brushes[match[1]][match[2]].append((match[3], file))
    for number, task in enumerate(content if isinstance(content, list) else [content], 1):
        with export.reading(path, LAYOUT, f"task {number}"):
            files = brushes[str(task["id"])]
            annotations = task.get("annotations") or [{"id": key} for key in files]
            kept = sorted((a for a in annotations if not a.get("was_cancelled")), key=lambda a: int(a["id"]))
            for author, annotation in {_author(a): a for a in kept}.items():  # each author's latest
                results, own = annotation.get("result"), files[str(annotation["id"])]
                if results is None and not own:
                    continue
                first: dict = next((each for each in results or () if "original_height" in each), {})
                size = first.get("original_height"), first.get("original_width")
                key, image = _image(export, path, task["data"])
                fields = {name: value for name, value in task["data"].items() if name != key}
                sheet = export.sheet(image, path, size, author=author, fields=fields)
                for label, result in _labelled(results or ()):
                    _add(sheet, label, result)
                export.listing.descriptions.update(file for _, file in own)
                for label, file in () if any("rle" in r.get("value", ()) for r in results or ()) else own:
                    sheet.add(label, partial(_brush_file, file))


def _author(annotation: dict[str, Any]) -> str:
    author = annotation.get("completed_by", 1)
    return f"by-{author['id'] if isinstance(author, dict) else author}"


def _image(export: Export, path: Path, data: dict[str, Any]) -> tuple[str, Path]:
    for key, value in data.items():
        name = re.sub(r"^.*\?d=|\?.*$", "", unquote(value)) if isinstance(value, str) else ""
        if image_suffix(name):
            original = UPLOAD_PREFIX.sub("", Path(name).name)
            return key, export.find(name if Path(name).name.casefold() in export.by_name else original, path)
    raise ValueError("its data names no image")


def _labelled(results: Sequence[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A region is repeated under one id for each thing that is said of it, and may have no label at all."""
    regions = defaultdict(list)
    for number, result in enumerate(results):
        regions[result.get("id", number)].append(result)
    for own in regions.values():
        values = [result.get("value", {}) for result in own]
        labels = [
            label for value in values for key in value if key.endswith("labels") for label in value[key]
        ]
        shaped = [result for result, value in zip(own, values, strict=True) if value.keys() & SHAPE_KEYS]
        if labels and not shaped:
            raise ValueError(f"regions of type {own[0]['type']} are not read; use polygons or brushes")
        yield from product(labels or [DEFAULT_STRUCTURE], shaped[:1])


def _add(sheet: Sheet, label: str, result: dict[str, Any]) -> None:
    value = result["value"]
    if "rle" in value:
        sheet.add(label, partial(_brush, bytes(value["rle"])))
    elif "points" in value:
        sheet.add(label, polygon(value["points"], scale=100))
    elif "radiusX" in value:
        across, down = result["original_width"] / 100, result["original_height"] / 100
        radii = value["radiusX"] * across, value["radiusY"] * down
        sheet.add(label, ellipse(value["x"] * across, value["y"] * down, *radii, value.get("rotation", 0)))
    elif "height" in value:
        x, y = value["x"], value["y"]
        sheet.add_box(label, box(x, y, x + value["width"], y + value["height"], scale=100))
    else:
        sheet.skipped["point"] += 1


def _brush_file(path: Path, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
    try:
        values = read_values(path, indexed=False)[0]
    except InputError as error:
        raise ValueError(error) from error
    if values.shape != canvas.shape:
        raise ValueError(f"{path.name} has another size than the image")
    canvas[values > values.max() // 2] = ink


def _brush(packed: bytes, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
    """RGBA bytes as a stream of bits: a header, then runs that repeat one value or list several."""
    bits, position = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush stroke is cut short")
        return int(bits[position - count : position], 2)

    if take(32) != 4 * canvas.size:
        raise ValueError("a brush stroke has another size than the image")
    width, lengths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    opaque, start = np.zeros(4 * canvas.size, bool), 0
    while start < len(opaque):
        repeats, count = take(1), take(lengths[take(2)]) + 1
        opaque[start : start + count] = (
            take(width) > 127 if repeats else [take(width) > 127 for _ in range(count)]
        )
        start += count
    canvas[opaque[3::4].reshape(canvas.shape)] = ink
