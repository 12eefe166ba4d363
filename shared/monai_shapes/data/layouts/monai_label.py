"""MONAI Label's folder of studies: images at the top, and submitted labels in `labels/final`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import read_json
from ..formats.reading import image_suffix
from ..masks.labels import structure_name
from ..masks.rules import UNNAMED
from .listing import Entry, Listing
from .text import read_document
from .walking import files_in, images_in

SUBMITTED, INDEX = Path("labels", "final"), "datastore_v2.json"
STRUCTURES = Path("labels", "structures.json")  # a list of names; the value k marks the k-th
UNKNOWN = "UNK"


def monai_label(folder: Path) -> Listing | None:
    descriptions = set(filter(Path.is_file, (folder / INDEX, folder / STRUCTURES)))
    if not (folder / SUBMITTED).is_dir() or not descriptions:
        return None
    listing, records = Listing("MONAI Label", folder, drawn_as_stored=True), _records(folder)
    listing.descriptions = descriptions
    images, named = _by_id([path for path in files_in(folder) if image_suffix(path.name)]), {}
    for name, labels in _by_id(files_in(folder / SUBMITTED)).items():
        record = records.get(name, {})
        label, about = record.get("labels", {}).get("final", {}), record.get("image", {})
        if name not in images:
            listing.left_out["labels have no image"] += labels
        elif not is_guess(label.get("info", {})):
            image, mask = _indexed(images[name], about, listing), _indexed(labels, label, listing)
            patients, ties = (_stated(about, key) for key in ("PatientID", "StudyInstanceUID"))
            listing.entries.append(Entry(image, {UNNAMED: [mask]}, patients=patients, ties=ties))
            named[mask] = segment_names(label.get("info", {}))
    if not listing.entries:
        raise InputError(f"{folder}: no label has been submitted in MONAI Label yet")
    used = {entry.image for entry in listing.entries}
    listing.left_out["images have no submitted label"] += [
        path for own in images.values() for path in own if path not in used
    ]
    listing.left_out["masks are not submitted labels"] += [
        path for path in images_in(folder / "labels") if path not in named
    ]
    names = dict(enumerate(recorded_structures(folder), 1)) or _agreed(named, listing)
    listing.classes = {name: (value,) for value, name in sorted(names.items())}
    if list(names) == [1]:
        listing.classes[names[1]] = (1, 255)
    return listing


def recorded_structures(folder: Path) -> list[str]:
    if not (path := folder / STRUCTURES).is_file():
        return []
    names = read_document(path)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{path}: it must hold a list of names, such as ["liver", "tumour"]')
    return names


def is_guess(info: Mapping[str, Any]) -> bool:
    """Inference can be told to save its masks under any tag, and signs them."""
    return {"model", "params"} <= info.keys()


def segment_names(info: Mapping[str, Any]) -> dict[int, str]:
    """What the client called each value of a label that it submitted."""
    return {
        int(segment.get("idx", position)): structure_name(str(segment["name"]))
        for position, segment in enumerate(info.get("label_info") or [], 1)
        if "name" in segment
    }


def _records(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError):  # A kill leaves the stock server's index half written.
        return read_json(folder / INDEX)["objects"]
    return {}


def _by_id(files: Sequence[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in files:
        suffix = ".seg.nrrd" if path.name.endswith(".seg.nrrd") else image_suffix(path.name) or path.suffix
        found[path.name[: len(path.name) - len(suffix)]].append(path)
    return found


def _indexed(files: Sequence[Path], record: Mapping[str, Any], listing: Listing) -> Path:
    """Of the files that differ only in their extension, the one that the server uses."""
    chosen = [path for path in files if path.name == record.get("info", {}).get("name")] or files
    if len(chosen) > 1:
        listing.problems.append(f"{chosen[0]}: {chosen[1].name} has the same name; keep one of them")
    return chosen[0]


def _stated(record: Mapping[str, Any], key: str) -> list[str]:
    value = record.get("info", {}).get(key)
    return [str(value)] if value and value != UNKNOWN else []


def _agreed(named: Mapping[Path, Mapping[int, str]], listing: Listing) -> dict[int, str]:
    names: dict[int, str] = {}
    for path, own in named.items():
        for value, name in own.items():
            if names.setdefault(value, name) != name or list(names.values()).count(name) > 1:
                listing.problems.append(f"{path}: its {name} is {value}, unlike in the labels before it")
    return names
