"""Recognising an export by what its files hold, and choosing among its authors."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..layouts.listing import Listing
from ..layouts.text import read_document
from ..masks.rules import UNNAMED
from ..opening.questions import option, question
from ..pairing.selection import name_of, select
from .coco import is_coco, read_coco
from .cvat import read_xml
from .export import Export
from .label_studio import BRUSH_FILE, is_label_studio, read_label_studio
from .labelme import is_labelme, read_labelme
from .yolo import read_yolo


def exported(root: Path, images: Sequence[Path], files: Sequence[Path]) -> Listing | None:
    """The export among `files`, which are no images. Its entries get their masks from `choose_author`."""
    brushes = [image for image in images if BRUSH_FILE.fullmatch(image.name)]
    export, unreadable = Export(root, sorted(set(images).difference(brushes))), []
    for path in files:
        try:
            if path.suffix.lower() == ".xml":
                read_xml(export, path)
            elif path.suffix.lower() == ".json":
                content = read_document(path)
                if is_coco(content):
                    read_coco(export, path, content)
                elif is_labelme(content):
                    read_labelme(export, path, content)
                elif is_label_studio(content):
                    read_label_studio(export, path, content, brushes)
        except InputError as error:
            unreadable.append(str(error))
    if not export.listing.layout:
        read_yolo(export, files)
    if export.listing.layout:
        export.listing.problems += [problem for problem in unreadable if "Pascal VOC" not in problem]
        return export.finish()
    if brushes and not unreadable:
        raise InputError(
            f"{brushes[0]}: only Label Studio's JSON export says which image is this mask's; add it"
        )
    if unreadable and images:
        raise InputError(unreadable[0])
    return None


def choose_author(listing: Listing, masks: str | None) -> None:
    """Several files or people may annotate one image. Images that the chosen ones skipped are left out."""
    chosen = (
        {name: own for sets in select(listing.sets, masks) for name, own in sets.items()}
        if masks
        else listing.sets
    )
    covered = [image for sources in chosen.values() for image in sources]
    if not masks and len(set(covered)) < len(covered):
        answers = {
            option("masks", name_of(name, chosen)): f"Only these annotations of {len(sources)} images"
            for name, sources in chosen.items()
        }
        answers[option("masks", "*")] = "All of them, merged"
        raise question(
            f"{listing.root}: some images are annotated more than once. Which is to be learnt?", answers
        )
    listing.leave_out(
        {entry.image for entry in listing.entries}.difference(covered), "have only other annotations"
    )
    for entry in listing.entries:
        entry.masks[UNNAMED] = [
            drawing for sources in chosen.values() for drawing in sources.get(entry.image, ())
        ]
    if empty := sum(not entry.masks[UNNAMED] for entry in listing.entries):
        listing.notes.append(f"{empty} images have no shapes, and count as empty.")
