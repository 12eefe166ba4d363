"""What the readers of polygons and brush strokes share: finding the images, and collecting the shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..inspection import FileFacts
from ..layouts.fields import apply_fields
from ..layouts.listing import Entry, Listing, MaskSet, Source
from ..layouts.names import common_folder, fold_case, part_of, shared_length
from ..masks.drawings import Drawing, Shape
from ..masks.labels import BACKGROUND, IGNORE, structure_name
from ..opening.questions import some


@dataclass
class Sheet:
    """One author's shapes on one image. Its drawings get their values once all the classes are known."""

    path: Path
    size: tuple[int, int] | None
    drawings: dict[str, Drawing] = field(default_factory=dict)
    boxes: dict[str, list[Shape]] = field(default_factory=lambda: defaultdict(list))
    skipped: Counter[str] = field(default_factory=Counter)  # shapes without an area, by their kind

    def add(self, label: str, shape: Shape) -> None:
        """A shape of the background cuts a hole in those before it."""
        if not label.strip():
            raise ValueError("a shape has no label")
        if (name := structure_name(label)) != BACKGROUND:
            self.drawings.setdefault(name, Drawing(self.path, 0, self.size)).strokes.append((shape, True))
        for drawing in self.drawings.values() if name == BACKGROUND else ():
            drawing.strokes.append((shape, False))

    def add_box(self, label: str, shape: Shape) -> None:
        if structure_name(label) in (IGNORE, BACKGROUND):
            self.add(label, shape)
        else:
            self.boxes[structure_name(label)].append(shape)


class Export:
    def __init__(self, root: Path, images: Sequence[Path]) -> None:
        self.listing, self.images = Listing("", root, layered=True), images
        self.declared: dict[str, set[str]] = defaultdict(set)  # each class, and the export's numbers for it
        self.sheets: dict[tuple[Path, str], Sheet] = {}
        self.entries: dict[Path, tuple[Entry, Mapping[str, Any]]] = {}
        self.by_name = defaultdict(list)
        for image in images:
            self.by_name[fold_case(image.name)].append(image)

    @contextmanager
    def reading(self, path: Path, layout: str, place: str = "") -> Iterator[None]:
        """Whatever is malformed in the block becomes one of the listing's problems."""
        self.listing.layout = layout
        self.listing.descriptions.add(path)
        try:
            yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            self.listing.problems.append(f"{path}{place and ', '}{place}: {cause}")

    def find(self, name: str, near: Path, part: str | None = None) -> Path:
        """The image that an export at `near` names. It may have been moved, but keeps its file name."""
        tail = fold_case(name.replace("\\", "/")).split("/")[::-1]

        def likeness(image: Path) -> tuple[int, bool, int]:
            own = [fold_case(each) for each in image.parts[::-1]]
            in_part = part == part_of(image.relative_to(self.listing.root).parts[:-1])
            return shared_length(tail, own), in_part, shared_length(near.parts, image.parts)

        candidates = self.by_name.get(tail[0], [])
        for home in (near.parent, near.parent / "images") if len(candidates) > 1 and not part else ():
            if (home / name).is_file() and ".." not in tail:
                return home / name
        if not candidates:
            raise ValueError(f"its image {name} is not in {self.listing.root}")
        best, *rivals = sorted(candidates, key=likeness, reverse=True)
        if rivals and rivals[0] and likeness(rivals[0]) == likeness(best):
            raise ValueError(f"{name} may be {best} or {rivals[0]}")
        return best

    def sheet(
        self,
        image: Path,
        path: Path,
        size: tuple[Any, Any] = (None, None),
        *,
        author: str = "",
        part: str | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> Sheet:
        """Where to add an image's shapes. `size` is the height and width that the export states."""
        entry, _ = self.entries.setdefault(image, (Entry(image, part=part), fields or {}))
        if part and entry.part and part != entry.part:
            raise ValueError(f"{image.name} is in both the {entry.part} and the {part} part")
        stated = (int(float(size[0])), int(float(size[1]))) if all(size) else None
        return self.sheets.setdefault((image, author), Sheet(path, stated))

    def finish(self) -> Listing:
        listing, sheets = self.listing, self.sheets.values()
        drawn = {name for sheet in sheets for name in sheet.drawings}
        self._settle_boxes(drawn)
        drawn.update(name for sheet in sheets for name in sheet.drawings)
        names = dict.fromkeys([*self.declared, *sorted(drawn)])
        listing.classes = {name: (value,) for value, name in enumerate(names, 1)}
        listing.aliases = {
            n: listing.classes[name] for name, numbers in self.declared.items() for n in numbers
        }
        for (image, author), sheet in self.sheets.items():
            for name, drawing in sheet.drawings.items():
                (drawing.value,) = listing.classes[name]
            sources: list[Source] = [*sorted(sheet.drawings.values(), key=lambda drawing: drawing.value)]
            listing.sets.setdefault(MaskSet(ending=author), {})[image] = sources
        listing.entries = [entry for entry, _ in self.entries.values()]
        apply_fields(
            listing, listing.entries, [fields for _, fields in self.entries.values()], merged_cells=False
        )
        listing.root = common_folder([*self.entries, *listing.descriptions])
        return listing

    def _settle_boxes(self, drawn: set[str]) -> None:
        """A box says that an object is there, but not which pixels are its own."""
        listing, unused, boxed = self.listing, Counter[str](), 0
        for sheet in self.sheets.values():
            unused += sheet.skipped
            for name, boxes in sheet.boxes.items():
                if name in drawn:
                    sheet.add(IGNORE, partial(_bare_boxes, boxes, sheet.drawings.get(name)))
                boxed += len(boxes) * (name in drawn)
                unused["box"] += len(boxes) * (name not in drawn)
        kinds = ", ".join(f"{count} of type {kind}" for kind, count in sorted(unused.items()) if count)
        if not drawn - {IGNORE} and not listing.problems:
            held = "bounding boxes" if unused["box"] else "points or lines" if kinds else "empty annotations"
            raise InputError(
                f"{some(sorted(listing.descriptions))}: this {listing.layout} export holds only {held}. "
                "Segmentation needs polygons or masks."
            )
        listing.notes += [f"Shapes that mark no region are not used: {kinds}."] * bool(kinds)
        listing.notes += [
            f"{boxed} objects are bounding boxes. A box with no outline in it is ignored."
        ] * bool(boxed)


def _bare_boxes(
    boxes: list[Shape], drawing: Drawing | None, canvas: np.ndarray, image: FileFacts, ink: bool
) -> None:
    outlined = np.zeros_like(canvas)
    for paint, own_ink in drawing.strokes if drawing else ():
        paint(outlined, image, own_ink)
    for paint in boxes:
        paint(inside := np.zeros_like(canvas), image, True)
        if not outlined[inside].any():
            canvas[inside] = ink
