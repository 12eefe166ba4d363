"""COCO's JSON, with polygons or run lengths, as CVAT, Roboflow and most other tools write it."""

from pathlib import Path
from typing import Any

from ..layouts.names import part_of
from ..masks.labels import structure_name
from .export import Export
from .shapes import CocoRunLengths, box, polygon

LAYOUT = "COCO"
STANDARD_KEYS = ("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured")


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "categories"} <= content.keys()


def read_coco(export: Export, path: Path, content: dict[str, Any]) -> None:
    part = part_of(path.relative_to(export.listing.root).parts)
    names, sheets, problems = {}, {}, len(export.listing.problems)
    with export.reading(path, LAYOUT):
        if not content.get("annotations") and part:  # A test part is often given without.
            return
        for category in content["categories"]:
            names[str(category["id"])] = str(category["name"])
            export.declared[structure_name(str(category["name"]))].add(str(category["id"]))
        for number, item in enumerate(content["images"], 1):
            with export.reading(path, LAYOUT, f"image {number}"):
                if str(item["id"]) in sheets:
                    raise ValueError(f"the id {item['id']} is given twice")
                sheets[str(item["id"])] = export.sheet(
                    export.find(item["file_name"], path, part),
                    path,
                    (item.get("height"), item.get("width")),
                    author=path.stem,
                    part=part,
                    fields={key: value for key, value in item.items() if key not in STANDARD_KEYS},
                )
        if len(export.listing.problems) > problems:
            return
        for number, item in enumerate(content["annotations"], 1):
            with export.reading(path, LAYOUT, f"annotation {number}"):
                if "segments_info" in item:
                    raise ValueError("panoptic annotations are not read; export instances")
                sheet, name = sheets[str(item["image_id"])], names[str(item["category_id"])]
                region = item.get("segmentation")
                if not region or region == [[]]:
                    x, y, width, height = map(float, item["bbox"])
                    sheet.add_box(name, box(x, y, x + width, y + height))
                elif isinstance(region, dict):
                    counts = (
                        region["counts"]
                        if isinstance(region["counts"], str)
                        else [*map(int, region["counts"])]
                    )
                    sheet.add(name, CocoRunLengths(counts, tuple(map(int, region["size"]))))
                else:
                    for points in region if isinstance(region[0], list) else [region]:
                        if len(points) in (2, 4):
                            sheet.skipped["line"] += 1
                        else:
                            sheet.add(name, polygon(points))
