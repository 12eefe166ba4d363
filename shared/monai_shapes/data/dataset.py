"""Opening labelled data: every file is checked, and every problem is listed at once."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from .cases import Case, LabelledData, MaskFile
from .inspection import ImageFacts, image_inspector
from .layouts.dataset_json import _labels
from .layouts.listing import Entry, Listing, case_names, stem, structure_name
from .layouts.recognition import images_to_predict, list_dataset
from .masks.alignment import mask_orientation
from .masks.facts import MaskFacts, mask_inspector
from .masks.meaning import UNNAMED, Labels, Meaning, decide_meaning
from .phantoms import built_in_phantoms
from .store import in_threads, make_room

logger = logging.getLogger(__name__)

CT_WINDOW = (-1000.0, 400.0)  # Hounsfield units: from air to beyond soft tissue
COLOUR_SHARE = 0.1  # with fewer colour images than this, the data is grey
SMALL_TURN, USUAL_TURN = 10.0, 20.0
SIDED = re.compile(r"left|right|(?<![a-z])(l|r|lt|rt|lv|rv|la|ra|lungs?|heart|chest|cxr|thorax)(?![a-z])")

Facts = TypeVar("Facts")


def open_dataset(
    dataset_dir: str | Path | None,
    *,
    include_normal: bool = False,
    window: Sequence[float] | None = None,
    size: int | None = None,
    labels: Mapping[str, Any] | None = None,
    masks: str | None = None,
    fill_outlines: bool | None = None,
    group_by: str | None = None,
) -> LabelledData:
    """Recognise, check and describe a data set. Without a folder, it is the built-in phantoms.

    `include_normal` keeps BUSI's scans without a lesion. `window` is the lowest and highest intensity kept.
    `size` is the grid that `cached_pixels` will be asked for; naming it now saves decoding the images twice.
    """
    if dataset_dir is None:
        listing = list_dataset(built_in_phantoms())
        listing.notes.append("No dataset_dir was given, so these are generated phantoms.")
    else:
        listing = list_dataset(_absolute(dataset_dir))
    if labels:
        listing.labels = _labels(dict(labels))
    if listing.layout == "BUSI" and not include_normal:
        lesions = [entry for entry in listing.entries if entry.stratum != "normal"]
        if left_out := len(listing.entries) - len(lesions):
            listing.notes.append(f"{left_out} normal scans are left out; include_normal keeps them.")
        listing.entries = lesions
    return _checked(listing, window, size)


def from_datalist(
    items: Iterable[Mapping[str, Any]],
    structures: Sequence[str],
    *,
    window: Sequence[float] | None = None,
    channels: int | None = None,
) -> LabelledData:
    """Data from MONAI Label's items of `image` and `label`, where the value k marks structures[k - 1]."""
    entries = [Entry(_absolute(item["image"]), {UNNAMED: [_absolute(item["label"])]}) for item in items]
    if not entries:
        raise InputError("There are no labelled images yet.")
    root = Path(os.path.commonpath([entry.image.parent for entry in entries]))
    labels: Labels = {name: (value,) for value, name in enumerate(structures, 1)}
    if len(structures) == 1:
        labels = {structures[0]: (1, 255)}
    return _checked(
        Listing("datalist", root, entries, labels, declared_channels=channels, drawn_as_stored=True), window
    )


def find_images(path: str | Path, *, channel_files: int = 1) -> dict[str, Path]:
    """The images to predict, by case name: one file, or a folder's without a known layout's masks."""
    path = _absolute(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_file() and path.suffix.lower() not in (".csv", ".tsv", ".json"):
        return {stem(path): path}
    images = images_to_predict(path) if path.is_dir() else [e.image for e in list_dataset(path).entries]
    if channel_files > 1:
        images = [image for image in images if stem(image).endswith("_0000")]
    if not images:
        raise InputError(f"{path}: it holds no image in a supported format")
    images = list(dict.fromkeys(images))
    names = case_names(images)
    return dict(sorted(zip(names, images, strict=True)))


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(str(path)).expanduser()))  # noqa: PTH100 (links keep their names)


def _checked(listing: Listing, window: Sequence[float] | None, size: int | None = None) -> LabelledData:
    window = _valid_window(window)
    entries, problems = listing.entries, listing.problems
    counts = Counter(entry.image for entry in entries)
    problems += [f"{image}: it is listed {count} times" for image, count in counts.items() if count > 1]
    if not entries and not problems:
        problems.append(f"{listing.root}: it holds no images")
    make_room(0)
    mask_files = [path for entry in entries for paths in entry.masks.values() for path in paths]
    images = _inspect(
        image_inspector(size, files=listing.channel_files).facts, counts, "Checking images", problems
    )
    masks = _inspect(
        mask_inspector(indexed=bool(listing.labels)).facts, mask_files, "Checking masks", problems
    )
    problems += _other_channel_counts(listing, images)
    meanings = _meanings(listing, masks)
    names = case_names([entry.image for entry in entries])
    cases = [
        _case(name, entry, images[entry.image], masks, listing)
        for name, entry in zip(names, entries, strict=True)
        if entry.image in images
    ]
    if problems:
        count = f"{len(problems)} problem{'s' if len(problems) > 1 else ''}"
        lines = (f"  {problem.removeprefix(f'{listing.root}{os.sep}')}" for problem in problems)
        raise InputError("\n".join([f"{listing.root} has {count}:", *lines]))
    data = _with_defaults(listing, sorted(cases, key=lambda case: case.name), meanings, images, window, size)
    logger.info("%s: %d cases, laid out as %s.", data.name, len(cases), listing.layout)
    for note in data.notes:
        logger.info(note)
    return data


def _valid_window(window: Any) -> tuple[float, float] | None:
    if window is None:
        return None
    try:
        low, high = np.array(window, float).tolist()
        if -np.inf < low < high < np.inf:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"window must be the lowest and the highest intensity, such as [-160,240], not {window!r}"
    )


def _inspect(
    read: Callable[[Path], Facts], paths: Iterable[Path], title: str, problems: list[str]
) -> dict[Path, Facts]:
    def attempt(path: Path) -> Facts | str:
        try:
            return read(path)
        except InputError as error:
            return str(error)

    paths = list(dict.fromkeys(paths))
    results = dict(zip(paths, in_threads(attempt, paths, title), strict=True))
    problems += [result for result in results.values() if isinstance(result, str)]
    return {path: result for path, result in results.items() if not isinstance(result, str)}


def _meanings(listing: Listing, masks: dict[Path, MaskFacts]) -> dict[str, Meaning]:
    meanings = {}
    columns = list(listing.entries[0].masks) if listing.entries else []
    for column in columns:
        own = {
            path: masks[path] for entry in listing.entries for path in entry.masks[column] if path in masks
        }
        labels = listing.labels
        if labels and len(columns) > 1:  # each structure has its own files, and may have its own values
            labels = (
                {k: v for k, v in labels.items() if k in (column, "background")} if column in labels else None
            )
        try:
            if own:
                meanings[column] = decide_meaning(own, column, labels)
            elif not listing.problems:
                raise InputError(f"{listing.root}: there is no mask of {column or 'any structure'}")
        except InputError as error:
            listing.problems += str(error).splitlines()
    return meanings


def _case(name: str, entry: Entry, image: ImageFacts, masks: dict[Path, MaskFacts], listing: Listing) -> Case:
    files = []
    for column, paths in entry.masks.items():
        for path in filter(masks.__contains__, paths):
            facts, orientation = masks[path], 1
            rescaled = listing.field_of_view and len(set(image.shape)) == len(set(facts.shape)) == 1
            try:
                if not rescaled:
                    either_way = listing.drawn_as_stored or len(facts.values) == 1
                    orientation = mask_orientation(image, facts, drawn_as_stored=either_way)
            except InputError as error:
                listing.problems.append(f"{path}: {error}")
            files.append(MaskFile(path, column, facts, orientation))
    height, width = image.shape
    spacing = entry.spacing or image.spacing
    if not spacing and listing.field_of_view:
        spacing = (listing.field_of_view / height, listing.field_of_view / width)
    return Case(
        name=name,
        image=entry.image,
        shape=(height, width),
        spacing=(spacing[0], spacing[1]) if spacing else None,
        facts=image,
        masks=tuple(files),
        patient=f"given {entry.group}" if entry.group else image.patient,
        fold=entry.fold,
        stratum=entry.stratum,
        part=entry.part,
    )


def _channels(listing: Listing, images: Collection[ImageFacts]) -> int:
    counts = Counter(facts.samples for facts in images)
    if listing.declared_channels in (2, 4) and any(facts.has_alpha for facts in images):
        return listing.declared_channels
    if listing.channel_files > 1 or counts.keys() - {1, 3}:
        return counts.most_common(1)[0][0]
    return 3 if counts[3] >= COLOUR_SHARE * len(images) else 1


def _other_channel_counts(listing: Listing, images: dict[Path, ImageFacts]) -> list[str]:
    usual = _channels(listing, images.values())
    fitting = {1, 3} if usual in (1, 3) else {usual}
    return [
        f"{path}: it has {facts.samples} channel(s), and the data has {usual}"
        for path, facts in images.items()
        if facts.samples not in fitting
        and not (facts.has_alpha and usual in (2, 4) and facts.samples < usual)
    ]


def _with_defaults(
    listing: Listing,
    cases: list[Case],
    meanings: dict[str, Meaning],
    images: dict[Path, ImageFacts],
    window: tuple[float, float] | None,
    size: int | None,
) -> LabelledData:
    notes = [*listing.notes, *map(str, meanings.values())]
    if listing.passed_over:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in sorted(listing.passed_over.items()))
        notes.append(f"Files that are not the data's images are passed over: {kinds}.")
    if 0 < (unspaced := sum(case.spacing is None for case in cases)) < len(cases):
        notes.append(f"{unspaced} of {len(cases)} cases have no spacing.")
    channels = listing.channels or _channels(listing, images.values())
    if channels == 1 and (coloured := sum(facts.samples == 3 for facts in images.values())):
        notes.append(f"{coloured} images in colour are read as grey.")
    if channels in (1, 3) and (layered := sum(facts.has_alpha for facts in images.values())):
        notes.append(f"{layered} images have an unused alpha channel; `channel_names` can declare it.")
    is_ct = listing.is_ct or all(facts.is_ct for facts in images.values())
    if is_ct and any(facts.kind != "signed" for facts in images.values()):
        is_ct = False
        notes.append("This CT is not stored in Hounsfield units, so it gets no standard window.")
    window = window or (CT_WINDOW if is_ct else None)
    structures = [name for meaning in meanings.values() for name in meaning.structures]
    mirror = listing.mirror
    if mirror is None:
        mirror = len(structures) == 1 and not SIDED.search(
            structure_name(f"{structures[0]} {listing.root.name}")
        )
    if not mirror:
        notes.append("Left and right may differ here, so by default images are not mirrored or turned far.")
    return LabelledData(
        name=listing.layout if listing.channels else listing.root.name,
        layout=listing.layout,
        root=listing.root,
        cases=cases,
        meanings=meanings,
        indexed=bool(listing.labels),
        channels=channels,
        channel_files=listing.channel_files,
        is_ct=is_ct,
        mirror=mirror,
        max_rotation=listing.max_rotation or (USUAL_TURN if mirror else SMALL_TURN),
        window=window,
        size=size,
        notes=notes,
    )
