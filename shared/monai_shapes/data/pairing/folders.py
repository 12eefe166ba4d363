"""The layout of images and masks that lie in folders of any names, or side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from ...errors import InputError
from ..layouts.listing import Entry, Listing, MaskSet, Sources
from ..layouts.names import (
    IMAGE_WORDS,
    common_folder,
    fold_case,
    part_of,
    stem,
    template,
    without_part,
    without_role,
    words,
)
from ..opening.questions import some
from .frames import joined_frames
from .matching import SEPARATORS, Match, Name, Place, match_masks
from .roles import folder_role, tell_apart

LAYOUT = "images and masks"
MIN_PATIENT_FOLDERS = 5  # fewer, unless they are numbered, are data sets of their own
LEDGER = ".monai-shapes-wrote"  # marks a folder of our own results


def paired_files(root: Path, files: Sequence[Path]) -> Listing | None:
    """Its entries have no masks yet: `choose_masks` takes them from its sets."""
    images, masks = tell_apart(files, root)
    homes = _homes(images, root)
    if not images or not masks:
        return None
    # A copy that lies deeper, such as `backup/images/`, is not part of the data.
    deeper = set(homes.values()) - {()} if () in homes.values() else set()
    kept = [f for f in (*images, *masks) if not deeper or not deeper & _starts(f, root)]
    images, masks = sorted(set(images).intersection(kept)), sorted(set(masks).intersection(kept))
    frames = joined_frames(images, masks)
    masks = sorted(set(masks).difference(*frames.values()).union(frames))
    matches, folders = pair(images, masks, root)
    paired = [mask for mask in masks if matches[mask].images]
    if not paired and not (homes and any(folder_role(m.relative_to(root).parts[:-1]) for m in masks)):
        return None
    _refuse_several({homes[image.parent] for image in images if image.parent in homes}, root)
    ours = {folder for folder in {mask.parent for mask in paired} if _is_ours(folder, root)}
    paired = [mask for mask in paired if mask.parent not in ours] or paired
    listing = Listing(
        LAYOUT,
        common_folder([*images, *(paired or masks)]),
        [Entry(image) for image in images],
        frames=frames,
    )
    spellings: dict[tuple[str, str], MaskSet] = {}
    sets: dict[MaskSet, Sources] = defaultdict(lambda: defaultdict(list))
    for mask in paired:
        folder, (owners, ending) = folders[mask.parent], matches[mask]
        key = fold_case(folder), fold_case(ending).strip(SEPARATORS)
        if len(owners) == 1:
            sets[spellings.setdefault(key, MaskSet(folder, ending))][owners[0]].append(mask)
    listing.sets = {name: dict(sources) for name, sources in sets.items()}
    listing.unmatched = [
        (folders[m.parent], matches[m].problem(m)) for m in masks if len(matches[m].images) != 1
    ]
    unlabelled = {
        f for f in {image.parent for image in images} if "unlab" in fold_case(str(f.relative_to(root)))
    }
    unlabelled -= {image.parent for sources in sets.values() for image in sources}
    listing.leave_out((image for image in images if image.parent in unlabelled), "have no masks")
    return listing


def pair(
    images: Sequence[Path], masks: Sequence[Path], root: Path
) -> tuple[dict[Path, Match], dict[Path, str]]:
    """Each mask's image, and for each folder of masks the part of its path that no image's has."""
    image_marks, mask_marks = (
        {f: _marks(f, root) for f in {p.parent for p in own}} for own in (images, masks)
    )
    shared = set().union(*image_marks.values()) & set().union(*mask_marks.values())

    def names(files: Iterable[Path], marks: dict[Path, Place]) -> dict[Path, Name]:
        places = {folder: tuple(mark for mark in own if mark in shared) for folder, own in marks.items()}
        return {file: (places[file.parent], stem(file)) for file in files}

    theirs = {fold_case(part) for folder in image_marks for part in folder.relative_to(root).parts}
    folders = {}
    for folder in mask_marks:
        parts = folder.relative_to(root).parts
        own = [
            part.removeprefix(f"{above}_")  # as in `IMD002/IMD002_lesion/`
            if fold_case(above) in theirs
            else part
            for above, part in pairwise(["", *parts])
            if fold_case(part) not in theirs
        ]
        folders[folder] = "/".join(
            without_part(p) for p in own if without_part(p) and without_role(p) not in shared
        )
    return match_masks(names(images, image_marks), names(masks, mask_marks)), folders


def _marks(folder: Path, root: Path) -> Place:
    """What a folder's path says of its split and its patient."""
    parts = folder.relative_to(root).parts
    splits = ["/" + "_".join(words(p)) for p in parts if part_of([p]) and not without_part(p)]  # testA, testB
    return tuple(filter(None, [part_of(parts) and f"/{part_of(parts)}", *splits, *map(without_role, parts)]))


def _homes(images: Sequence[Path], root: Path) -> dict[Path, Place]:
    """For each folder in or below an `images/`, the folders above that, other than a split's."""
    homes = {}
    for folder in {image.parent for image in images}:
        parts = folder.relative_to(root).parts
        if levels := [level for level, part in enumerate(parts) if folder_role([part]) is IMAGE_WORDS]:
            homes[folder] = _plain(parts[: levels[0]])
    return homes


def _plain(parts: Iterable[str]) -> Place:
    return tuple(part for part in parts if not part_of([part]))


def _starts(file: Path, root: Path) -> set[Place]:
    parts = _plain(file.relative_to(root).parts[:-1])
    return {parts[:end] for end in range(1, len(parts) + 1)}


def _refuse_several(homes: set[Place], root: Path) -> None:
    names = sorted("/".join(home) for home in homes)
    if len(names) < MIN_PATIENT_FOLDERS and len(set(map(template, names))) > 1:
        raise several_data_sets(root, names)


def several_data_sets(root: Path, names: Iterable[str]) -> InputError:
    return InputError(
        f"{root}: it holds several data sets ({some(names, 8)}). Name one, or join them in a cases.csv"
    )


def _is_ours(folder: Path, root: Path) -> bool:
    return any((above / LEDGER).exists() for above in (folder, *folder.parents) if root in above.parents)
