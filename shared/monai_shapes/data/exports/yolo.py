"""YOLO's text files: a line for each object, with its class and its polygon in shares of the image's size."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from ...errors import InputError
from ..layouts.text import read_text
from ..masks.labels import structure_name, whole_number
from ..masks.rules import DEFAULT_STRUCTURE
from ..pairing.folders import pair
from .export import Export
from .shapes import box, polygon

LAYOUT = "YOLO"
NAME_LISTS = ("classes.txt", "obj.names")
ROW = re.compile(r"^\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}", re.MULTILINE)


def read_yolo(export: Export, files: Sequence[Path]) -> None:
    texts = {
        f.with_suffix(".png"): f for f in files if f.suffix.lower() == ".txt" and f.name not in NAME_LISTS
    }
    matches, folders = pair(export.images, list(texts), export.listing.root)
    owners = {texts[f]: m.images[0] for f, m in matches.items() if len(m.images) == 1 and not m.ending}
    contents = {path: read_text(path) for path in owners}
    if not any(map(ROW.search, contents.values())):
        return
    homes = {path.parent for path in owners}
    export.listing.problems += [
        matches[key].problem(path)
        for key, path in texts.items()
        if path not in owners and path.parent in homes and ROW.search(read_text(path))
    ]
    names = _class_names(export, files)
    if not names:
        used = {int(float(row[0].split()[0])) for text in contents.values() for row in ROW.finditer(text)}
        names = {k: f"class_{k}" if len(used) > 1 else DEFAULT_STRUCTURE for k in sorted(used)}
    for number, name in names.items():
        export.declared[structure_name(name)].add(str(number))
    for path, image in owners.items():
        sheet = export.sheet(image, path, author=folders[path.parent] or "txt")
        export.listing.descriptions.add(path)
        for line, row in enumerate(map(str.split, contents[path].split("\n")), 1):
            with export.reading(path, LAYOUT, f"line {line}"):
                if not row:
                    continue
                name, numbers = names[whole_number(row[0])], [float(text) for text in row[1:]]
                if not all(-0.5 <= number <= 1.5 for number in numbers):
                    raise ValueError("its coordinates must be shares of the image's size, from 0 to 1")
                if len(numbers) in (4, 5):
                    x, y, width, height = numbers[:4]
                    sheet.add_box(
                        name, box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, scale=1)
                    )
                else:
                    sheet.add(name, polygon(numbers, scale=1))
    # In this format an image of nothing needs no file.
    authors = {image.parent: author for image, author in export.sheets}
    for image in export.images:
        if image.parent in authors and image not in export.entries:
            export.sheet(image, image, author=authors[image.parent])


def _class_names(export: Export, files: Sequence[Path]) -> dict[int, str]:
    for path in sorted(files, key=lambda path: (path.name in NAME_LISTS, len(path.parts))):
        names = None
        if path.name in NAME_LISTS:
            names = [line for line in read_text(path).split("\n") if line.strip()]
        elif path.suffix.lower() in (".yaml", ".yml"):
            try:
                content = yaml.load(read_text(path), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise InputError(f"{path}: it is not valid YAML: {' '.join(str(error).split())}") from error
            names = content.get("names") if isinstance(content, dict) else None
            if names and "kpt_shape" in content:
                raise InputError(f"{path}: it describes keypoints. Segmentation needs polygons or masks.")
        if names:
            with export.reading(path, LAYOUT):
                pairs = enumerate(names) if isinstance(names, list) else names.items()
                return {whole_number(number): str(name) for number, name in pairs}
    return {}
