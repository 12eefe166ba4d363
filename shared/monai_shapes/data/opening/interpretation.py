"""From a listing's masks to their meanings: what is declared, what the evidence says, or a question."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..cases import Case, LabelledData, drawn_planes
from ..layouts.listing import Listing, Source
from ..masks.drawings import Drawing
from ..masks.facts import MaskFacts
from ..masks.labels import BACKGROUND, IGNORE, Declared, Labels, parse_labels, resolve
from ..masks.meaning import decide_meaning
from ..masks.outlines import OUTLINE, THIN, fill
from ..masks.rules import LabelMap, Meaning
from ..store import in_threads, remembered
from .questions import Answers, Question, option, question, some


def declared_labels(listing: Listing, answers: Answers) -> Declared | None:
    """The user's labels, else the export's. A class that the user does not name is background."""
    if not answers.labels:
        return listing.labels or listing.classes or None
    is_drawn = any(isinstance(source, Drawing) for source in listing.sources())
    labels = dict(parse_labels(answers.labels, listing.aliases | listing.classes, only_classes=is_drawn))
    named = {value for values in labels.values() for value in values}
    for name, values in listing.classes.items():
        if rest := tuple(value for value in values if value not in named):
            target = IGNORE if name == IGNORE else BACKGROUND
            labels[target] = (*labels.get(target, ()), *rest)
    return labels


def find_meanings(
    listing: Listing, masks: Mapping[Source, MaskFacts], labels: Declared | None, answers: Answers
) -> dict[str, Meaning]:
    """By column. Problems join the listing's, and a question waits until there are none."""
    meanings: dict[str, Meaning] = {}
    columns = list(listing.entries[0].masks) if listing.entries else []
    if labels and len(columns) > 1 and not labels.keys() & set(columns):
        listing.problems.append(f"{listing.root}: labels names none of the structures {', '.join(columns)}")
    for column in columns:
        own = {s: masks[s] for entry in listing.entries for s in entry.masks[column] if s in masks}
        files = {source: facts for source, facts in own.items() if isinstance(source, Path)}
        found, declared = {value for facts in own.values() for value in facts.values}, labels
        if labels and len(columns) > 1:  # each structure has its own files, and may have its own values
            declared = (
                {k: v for k, v in labels.items() if k in (column, BACKGROUND, IGNORE)}
                if column in labels
                else None
            )
        try:
            if not own:
                if not listing.problems:
                    raise InputError(f"{listing.root}: there is no mask of {column or 'any structure'}")
                continue
            if listing.classes and not answers.labels:
                declared = _occurring(listing, found)
            elif not declared and _are_usual(listing, found):
                declared = _held(listing.usual_classes, found)
            if declared and not files:
                meanings[column] = LabelMap(resolve(declared, found))
            else:
                meanings[column] = decide_meaning(files, column, declared, answers.labels)
        except Question:
            if not listing.problems:
                raise
        except InputError as error:
            listing.problems += str(error).splitlines()
    return meanings


def _held(classes: Labels, found: set[int]) -> Labels:
    return {name: own for name, values in classes.items() if (own := tuple(v for v in values if v in found))}


def _are_usual(listing: Listing, found: set[int]) -> bool:
    held = _held(listing.usual_classes, found)
    return bool(held.keys() - {IGNORE}) and found <= {0}.union(*held.values())


def _occurring(listing: Listing, found: set[int]) -> Labels:
    """Exports list a project's classes, whether anyone has drawn them or not."""
    used = _held(listing.classes, found)
    if unused := [name for name in listing.classes if name not in (*used, BACKGROUND, IGNORE)]:
        listing.notes.append(f"No mask holds the classes {some(unused, 8)}, so they are left out.")
    if not used.keys() - {BACKGROUND, IGNORE}:
        raise InputError(f"{listing.root}: no mask holds any of the classes {some(unused, 8)}")
    return used


def outlined_structures(
    cases: Sequence[Case], meanings: Mapping[str, Meaning], answer: bool | None
) -> tuple[str, ...]:
    """The structures to fill. Unless the user has said, outlines raise a question."""
    if answer is False:
        return ()
    outlined = {}
    for column in meanings:
        own = [mask for case in cases for mask in case.masks if mask.column == column]
        outlines = [mask.path for mask in own if mask.facts.form == OUTLINE]
        # Among vessels and other lines, a few happen to enclose something.
        if outlines and len(outlines) >= sum(mask.facts.form == THIN for mask in own) / 2:
            outlined[column] = outlines
    if outlined and answer is None:
        first, *others = next(iter(outlined.values()))
        alike = f" (also {some(path.name for path in others)})" if others else ""
        raise question(
            f"{first}{alike}: it holds thin outlines. Are the objects what they enclose?",
            {
                option("fill_outlines", True): "The masks are outlines of solid objects",
                option("fill_outlines", False): "The lines themselves are the structure",
            },
        )
    return (
        tuple(name for column in outlined or meanings for name in meanings[column].structures)
        if answer
        else ()
    )


def open_outlines(data: LabelledData) -> list[str]:
    """The problems of outlines that enclose nothing."""

    def is_closed(case: Case) -> bool:
        planes = (each for mask in data.read_drawn(case, data.filled) for each in drawn_planes(mask, case))
        return all(fill(np.ascontiguousarray(each))[1] for each in planes)

    if not data.filled:
        return []
    closed = remembered(
        "outlines", data.fingerprint, lambda: list(in_threads(is_closed, data.cases, "Filling"))
    )
    return [
        f"{some(mask.path for mask in case.masks)}: an outline in it has a gap too wide to close"
        for case, is_fine in zip(data.cases, closed, strict=True)
        if not is_fine
    ]
