"""Label maps whose classes are named in a file beside them: Pascal VOC, CVAT's masks and Roboflow's."""

import re
from pathlib import Path

from ...errors import InputError
from ..layouts.listing import Entry, Listing
from ..layouts.names import relative, stem
from ..layouts.text import read_rows, read_text
from ..layouts.walking import find_file, images_in, subfolders
from ..masks.labels import BACKGROUND, IGNORE, Labels, colour_value, structure_name, whole_number
from ..masks.palettes import VOID_INDEX
from ..masks.rules import UNNAMED
from ..masks.values import COLOUR, MAX_CLASSES
from ..pairing.matching import add_masks

VOID_COLOUR = colour_value(224, 224, 192)
LABEL_LINE = re.compile(r"([^:]+):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")


def pascal_voc(folder: Path) -> Listing | None:
    inside = subfolders(folder)
    home = inside.get("segmentationclasspng") or inside.get("segmentationclass")
    if not home:
        return None
    if not (pictures := inside.get("jpegimages") or inside.get("images")):
        raise InputError(
            f"{folder}: it has {home.name}/, but the images are missing; put them in JPEGImages/"
        )
    listing, masks = Listing("Pascal VOC", folder, usual_classes=_voc_classes()), images_in(home)
    listing.entries = [Entry(image) for image in images_in(pictures)]
    names = {
        path: relative(path.with_name(stem(path)), top)
        for top, paths in ((pictures, [entry.image for entry in listing.entries]), (home, masks))
        for path in paths
    }
    # The format keeps images for other tasks in the same folder.
    labelled = {names[mask].casefold() for mask in masks}
    listing.leave_out(
        (e.image for e in listing.entries if names[e.image].casefold() not in labelled), "have no masks"
    )
    listing.problems += add_masks(listing.entries, UNNAMED, masks, names)
    listing.left_out["masks number the objects, not their classes"] += (
        images_in(inside["segmentationobject"]) if "segmentationobject" in inside else []
    )
    if path := find_file(folder, "labelmap.txt") or find_file(folder, "class_names.txt"):
        listing.descriptions.add(path)
        listing.classes = _label_map(path)
    return listing


def apply_class_tables(listing: Listing, tables: list[Path]) -> None:
    """Roboflow writes a `_classes.csv` into each part's folder."""
    classes: dict[int, str] = {}
    for path in tables:
        listing.descriptions.add(path)
        for line, row in read_rows(path, "pixel_value")[1].items():
            try:
                value, name = whole_number(row["pixel_value"]), structure_name(row["class"])
                if not row["class"]:
                    raise KeyError("class")
            except (KeyError, ValueError) as error:
                raise InputError(
                    f"{path}, line {line}: it needs a whole `Pixel Value` and a `Class`"
                ) from error
            if classes.setdefault(value, name) != name:
                raise InputError(f"{path}, line {line}: {value} is {name}, but elsewhere {classes[value]}")
    for value, name in sorted(classes.items()):
        name = name if value else BACKGROUND
        listing.classes[name] = (*listing.classes.get(name, ()), value)
        listing.layout = "Roboflow"


def _voc_classes() -> Labels:
    """Each number, and its colour: the number's bits are dealt to red, green and blue, from the top."""
    classes: Labels = {IGNORE: (VOID_INDEX, VOID_COLOUR)}
    for number in range(1, MAX_CLASSES + 1):
        colour = colour_value(*(128 * (number >> k & 1) + 64 * (number >> k + 3 & 1) for k in range(3)))
        classes[f"label_{number}"] = (number, colour) if colour >= COLOUR else (number,)
    return classes


def _label_map(path: Path) -> Labels:
    """A mask may hold a class's colour, or its place in the list."""
    colours: Labels = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        match = LABEL_LINE.fullmatch(line)
        if not match and path.name.lower() == "labelmap.txt":
            raise InputError(f"{path}, line {number}: it must look like kidney:250,50,83::")
        name = structure_name(match[1] if match else line)
        colour = (colour_value(*map(int, match.group(2, 3, 4))),) if match else ()
        if colour and colour in colours.values():
            raise InputError(f"{path}, line {number}: another class has the same colour")
        colours[IGNORE if name in ("ignored", "void") else name] = colour
    taken = {value for own in colours.values() for value in own}
    order = dict.fromkeys([BACKGROUND, *(name for name in colours if name != IGNORE)])
    classes = {name: (*colours.get(name, ()), *{index} - taken) for index, name in enumerate(order)}
    return classes | {IGNORE: (*colours.get(IGNORE, ()), *sorted({VOID_INDEX, VOID_COLOUR} - taken))}
