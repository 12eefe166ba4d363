"""Choosing among several sets of masks: observers, structures, pieces, or a camera's field of view."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...errors import InputError
from ..formats.reading import is_recording
from ..layouts.listing import Listing, MaskSet, Sources
from ..layouts.names import MASK_SUFFIX, MASK_WORDS, TEST, VAL, fold_case, relative, template, words
from ..masks.labels import structure_name
from ..masks.rules import UNNAMED
from ..masks.values import read_values
from ..opening.questions import option, question, some
from .matching import is_piece, missing_mask, several_masks
from .selection import Sets, name_of, select

MOST_SETS = 8
VERSIONS = re.compile(r"observer|rater|reader|expert|annotator|grader|radiologist|manual|final|original")

Columns = dict[str, Sets]  # the sets that are merged into each structure's masks


def choose_masks(listing: Listing, masks: str | None) -> None:
    """Give the entries their masks, from the sets that `masks` names or that the evidence leaves."""
    sets = _folded(listing.sets)
    if masks and not select(sets, masks, required=False):
        sets = listing.sets
    columns = _columns(sets, masks)
    if columns is None:
        raise _which(listing, sets, select(sets, masks)[0] if masks else sets)
    is_listed = masks is not None and len(select(sets, masks)) > 1
    listing.leave_out(_unlabelled(listing, columns), "in a test or validation part have no masks")
    listing.leave_out(_recordings(listing, sets), "are recordings without masks")
    for entry in listing.entries:
        for structure, own in columns.items():
            files = entry.masks[structure] = sorted(
                (file for sources in own.values() for file in sources.get(entry.image, ())), key=str
            )
            if len(own) == 1:
                listing.problems += several_masks(entry.image, files)  # type: ignore[arg-type]
            if not files and not is_listed:
                listing.problems.append(missing_mask(entry.image, structure))
        if is_listed and not any(entry.masks.values()):
            listing.problems.append(missing_mask(entry.image, UNNAMED))
    for structure in columns if is_listed else ():
        if absent := sum(not entry.masks[structure] for entry in listing.entries):
            listing.notes.append(f"{absent} images have no mask of {structure}, which counts as absent.")
    folders = {name.folder for own in columns.values() for name in own}
    listing.problems += [text for folder, text in listing.unmatched if folder in folders or not sets]


def _folded(sets: Sets) -> Sets:
    """In one folder, `a_mask` and `b_seg` are one set, and an occasional `a_mask_1` is a further piece."""
    folded = dict(sets)
    for folder in dict.fromkeys(name.folder for name in sets):
        plain = [n for n in sets if n.folder == folder and (not n.ending or MASK_SUFFIX.fullmatch(n.ending))]
        wholes = sorted((n for n in plain if not is_piece(n.ending)), key=lambda name: -len(sets[name]))
        counts = Counter(image for name in wholes for image in sets[name])
        if not wholes or counts.total() - len(counts) > max(len(counts) > 1, len(counts) // 10):
            continue
        joining = [n for n in plain if n in wholes or len(sets[n]) < len(counts) or len(counts) == 1]
        merged: Sources = defaultdict(list)
        for name in joining:
            for image, files in folded.pop(name).items():
                merged[image] += files
        folded[wholes[0]] = dict(merged)
    return dict(sorted(folded.items(), key=lambda item: (fold_case(item[0].folder), item[0].ending)))


def _columns(sets: Sets, masks: str | None) -> Columns | None:
    """None if that leaves several readings."""
    chosen = select(sets, masks) if masks else [sets]
    if len(chosen) > 1:
        terms = [term.replace("*", "").strip("/").rpartition("/")[2] for term in str(masks).split(",")]
        names = list(map(structure_name, terms))
        if len(set(names)) < len(names):
            names = list(map(structure_name, str(masks).split(",")))
        return dict(zip(names, chosen, strict=True))
    (own,) = chosen
    paths = [name.folder.split("/") for name in own]
    is_apart = len(own) > 1 and _are_disjoint(own)
    if "*" in (masks or "") or not own or (is_apart and len(own) > MOST_SETS):
        return {UNNAMED: own}
    leaves = [structure_name(path[-1]) for path in paths]
    are_versions = any(VERSIONS.search(leaf) for leaf in leaves) or (
        len(leaves) > 1
        and len(set(map(template, leaves))) == 1
        and words(leaves[0])[0] not in ("class", "label")
    )
    if len(own) == 1:
        is_named = len(paths[0]) > 1 and fold_case(paths[0][-2]) in MASK_WORDS and not are_versions
        return {leaves[0] if is_named else UNNAMED: own}
    are_siblings = len({tuple(path[:-1]) for path in paths}) == 1 and len(paths[0]) > 1
    if are_siblings and len(set(leaves)) == len(leaves) and not are_versions and not is_apart:
        by_folder = sorted(zip(own, leaves, strict=True), key=lambda pair: pair[0].folder)
        return {leaf: {name: own[name]} for name, leaf in by_folder}
    return None


def _are_disjoint(sets: Sets) -> bool:
    return sum(map(len, sets.values())) == len(_images(sets.values()))


def _images(sets: Iterable[Sources]) -> set[Path]:
    return {image for sources in sets for image in sources}


def _unlabelled(listing: Listing, columns: Columns) -> list[Path]:
    """The images of a test or validation part without masks, or without a kind that all others have."""
    kinds = [_images(own.values()) for own in columns.values()]
    training = {entry.image for entry in listing.entries if entry.part not in (VAL, TEST)}
    parts: set[str | None] = set()
    for labelled in [set().union(*kinds), *(kind for kind in kinds if kind >= training)]:
        parts |= {VAL, TEST} - {entry.part for entry in listing.entries if entry.image in labelled}
    return [entry.image for entry in listing.entries if entry.part in parts]


def _recordings(listing: Listing, sets: Sets) -> list[Path]:
    """Videos and 4D files without masks, beside labelled images that were cut from such files."""
    labelled = _images(sets.values())
    found = [
        entry.image for entry in listing.entries if entry.image not in labelled and is_recording(entry.image)
    ]
    return found if found and labelled and not any(map(is_recording, labelled)) else []


def _which(listing: Listing, sets: Sets, chosen: Sets) -> InputError:
    readings = dict(_readings(listing, sets, chosen))
    working = {}
    for masks, reading in readings.items():
        if columns := _columns(sets, masks):
            labelled = _images(sources for own in columns.values() for sources in own.values())
            if len(labelled.union(_unlabelled(listing, columns))) == len(listing.entries):
                working[masks] = reading
    names = some((name_of(name, sets) for name in chosen), MOST_SETS)
    doubt = f"{listing.root}: the images have {len(chosen)} sets of masks ({names}). Which are to be learnt?"
    return question(doubt, {option("masks", masks): text for masks, text in (working or readings).items()})


def _readings(listing: Listing, sets: Sets, chosen: Sets) -> Iterator[tuple[str, str]]:
    for name, sources in list(chosen.items())[:MOST_SETS]:
        example = Path(str(next(iter(sources.values()))[0]))
        like = f"{relative(example, listing.root)}{_coverage(example)}"
        yield name_of(name, sets), f"Only the {len(sources)} masks like {like}"
    clusters: dict[str, list[MaskSet]] = defaultdict(list)
    for name in chosen:
        clusters[name.folder.partition("/")[0]].append(name)
    together: Mapping[str, list[MaskSet]] = {top: own for top, own in clusters.items() if len(own) > 1}
    for top, own in (together or {"": list(chosen)}).items():
        names, where = [name_of(name, sets) for name in own], f" in {top}/" if top else ""
        if len(own) <= 4 * MOST_SETS:
            yield ",".join(names), f"Each set{where} is a structure of its own"
        if together or _are_disjoint(chosen):
            yield (
                "*" if len(own) == len(sets) else f"{top}/*",
                f"The files{where} are pieces of one structure",
            )


def _coverage(mask: Path) -> str:
    try:
        values, _, scan = read_values(mask, indexed=False)
    except InputError:
        return ""  # It is reported if it is chosen.
    share = (values > (values.max() // 2 if scan.lossy else 0)).mean()
    return f", which covers {100 * share:.3g}% of its image"
