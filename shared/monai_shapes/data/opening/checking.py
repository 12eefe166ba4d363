"""From a listing to labelled data: decoding every file, and collecting the problems."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ...errors import InputError
from ..cases import Case, LabelledData, MaskFile
from ..exports.dicom_annotations import apply_annotations
from ..exports.slicer import apply_segments
from ..formats.scan import VOLUME
from ..formats.series import is_series
from ..groups.patients import find_patients
from ..inspection import ImageFacts, image_inspector
from ..layouts.listing import Entry, Listing, Source
from ..layouts.names import TEST, case_names, stem, writable
from ..masks.alignment import mask_orientation
from ..masks.drawings import Drawing, inspect_drawings
from ..masks.facts import MaskFacts, mask_inspector
from ..masks.labels import Declared
from ..masks.palettes import read_by_index
from ..pairing.frames import frame_number
from ..store import in_threads, make_room
from .defaults import other_channel_counts, valid_window, with_defaults
from .interpretation import declared_labels, find_meanings, open_outlines, outlined_structures
from .labelled_slices import with_labelled_slices
from .questions import Answers

Facts = TypeVar("Facts")


def checked(
    listing: Listing, answers: Answers, window: Sequence[float] | None, size: int | None
) -> LabelledData:
    window = valid_window(window)
    entries, problems = listing.entries, listing.problems
    counts = Counter(entry.image for entry in entries)
    problems += [f"{image}: it is listed {count} times" for image, count in counts.items() if count > 1]
    if not entries and not problems:
        problems.append(f"{listing.root}: it holds no images")
    make_room(0)
    images = _inspect(
        image_inspector(size, files=listing.channel_files).facts, counts, "Checking images", problems
    )
    problems += other_channel_counts(listing, images)
    apply_annotations(listing, images)
    apply_segments(listing, images, has_labels=bool(answers.labels or listing.labels))
    labels = declared_labels(listing, answers)
    masks, indexed = _inspect_masks(listing, images, labels)
    files = [_mask_files(e, images[e.image], masks, indexed, listing) for e in entries if e.image in images]
    meanings = find_meanings(listing, masks, labels, answers)
    _stop_at(problems, listing.root)
    patients = find_patients(listing, [images[entry.image] for entry in entries], answers.group_by)
    listing.notes += patients.notes
    cases = [
        _case(entry, images[entry.image], own, tuple(links), listing)
        for entry, own, links in zip(entries, files, patients.links, strict=True)
    ]
    cases = with_labelled_slices(cases, listing, answers)
    _stop_at(problems, listing.root)
    filled = outlined_structures(cases, meanings, answers.fill_outlines)
    listing.notes += [f"The outlines of {', '.join(filled)} are filled."] * bool(filled)
    test = [case for case in cases if case.part == TEST]
    if len(test) == len(cases):
        cases, test = [replace(case, part=None) for case in cases], []
    listing.notes += [f"The data's own test part, {len(test)} cases, is never trained on."] * bool(test)
    kept = _named([case for case in cases if case.part != TEST])
    data = with_defaults(listing, kept, meanings, window, size)
    data = replace(data, filled=filled, regroupings=patients.regroupings)
    data = replace(data, test=replace(data, cases=_named(test)) if test else None)
    _stop_at([problem for part in (data, data.test) if part for problem in open_outlines(part)], listing.root)
    return data


def _stop_at(problems: list[str], root: Path) -> None:
    if problems:
        count = f"{len(problems)} problem{'s' if len(problems) > 1 else ''}"
        lines = (f"  {problem.removeprefix(f'{root}{os.sep}')}" for problem in problems)
        raise InputError(writable("\n".join([f"{root} has {count}:", *lines])))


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


def _inspect_masks(
    listing: Listing, images: Mapping[Path, ImageFacts], labels: Declared | None
) -> tuple[dict[Source, MaskFacts], set[Path]]:
    """Each mask's facts, and the files that are read by their palette's indices."""
    paths = [source for source in listing.sources() if isinstance(source, Path)]
    files = _inspect(mask_inspector(indexed=False).facts, paths, "Checking masks", listing.problems)
    indexed = read_by_index(files, labels)
    files |= _inspect(mask_inspector(indexed=True).facts, indexed, "Checking masks", listing.problems)
    drawings = [
        (source, entry.image, images[entry.image])
        for entry in listing.entries
        for sources in entry.masks.values()
        for source in sources
        if isinstance(source, Drawing) and entry.image in images
    ]
    drawn = inspect_drawings(drawings, listing.descriptions, listing.problems)
    return dict([*files.items(), *drawn.items()]), set(indexed)


def _mask_files(
    entry: Entry, image: ImageFacts, masks: Mapping[Source, MaskFacts], indexed: set[Path], listing: Listing
) -> tuple[MaskFile, ...]:
    files = []
    for column, sources in entry.masks.items():
        for source in filter(masks.__contains__, sources):
            facts, orientation = masks[source], 1
            if isinstance(source, Drawing):
                files.append(MaskFile(source.path, column, facts, drawing=source))
                continue
            rescaled = listing.field_of_view and len(set(image.shape)) == len(set(facts.shape)) == 1
            frame = None
            try:
                if image.stack and facts.shape == image.shape[1:]:
                    frame = _frame(source, entry.image)
                elif not rescaled:
                    either_way = listing.drawn_as_stored or len(facts.values) == 1
                    orientation = mask_orientation(image, facts, drawn_as_stored=either_way)
            except InputError as error:
                listing.problems.append(f"{source}: {error}")
            files.append(MaskFile(source, column, facts, orientation, source in indexed, frame=frame))
    return tuple(files)


def _frame(mask: Path, image: Path) -> int:
    """The number in its name."""
    if is_series(image):
        raise InputError("it is one slice, and its image a DICOM series; save the mask as NIfTI, NRRD or SEG")
    if (number := frame_number(mask, image)) is None:
        raise InputError(
            f"it is one slice, and its name must say which, as in {stem(image)}_012{mask.suffix}"
        )
    return number


def _case(
    entry: Entry, image: ImageFacts, masks: tuple[MaskFile, ...], links: tuple[str, ...], listing: Listing
) -> Case:
    height, width = image.shape[-2:]
    spacing: Sequence[float] | None = entry.spacing or image.spacing
    if entry.spacing and image.stack != VOLUME:
        spacing = entry.spacing[-2:]
    elif entry.spacing and len(entry.spacing) == 2:  # A table gives the spacing within the slices.
        spacing = image.spacing and (image.spacing[0], *entry.spacing)
        if not spacing:
            listing.problems.append(f"{entry.image}: it is a volume, so its spacing needs `spacing_z` too")
    if not spacing and listing.field_of_view:
        spacing = (listing.field_of_view / height, listing.field_of_view / width)
    return Case(
        name="",
        image=entry.image,
        shape=tuple(image.shape),
        spacing=tuple(spacing) if spacing else None,
        facts=image,
        masks=masks,
        links=links,
        fold=entry.fold,
        stratum=entry.stratum,
        part=entry.part,
    )


def _named(cases: list[Case]) -> list[Case]:
    names = case_names([case.image for case in cases])
    return sorted(
        (replace(c, name=name) for c, name in zip(cases, names, strict=True)), key=lambda case: case.name
    )
