"""Which files are images and which are masks: by the usual names of folders, or else by their pixels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..formats.reading import image_suffix, read_scan
from ..formats.slicing import tall
from ..layouts.names import (
    IMAGE_WORDS,
    MASK_SUFFIX,
    MASK_WORDS,
    fold_case,
    stem,
    stem_key,
    template,
    without_part,
)
from ..masks.values import MAX_CLASSES, is_flat
from ..store import in_threads
from .matching import SEPARATORS, known_start

PROBES = 3  # files that are looked at, of each kind
MOST_FOLDER_KINDS = 12  # more at one level are named after patients
COMMON = 0.05  # of the files in a kind of folder


class Look(Enum):
    PICTURE = auto()
    UNSURE = auto()
    MASK = auto()


def folder_role(folders: Sequence[str]) -> frozenset[str] | None:
    """IMAGE_WORDS or MASK_WORDS, by the deepest folder that has such a name."""
    for folder in reversed(folders):
        name = fold_case(without_part(folder))
        for role in (IMAGE_WORDS, MASK_WORDS):
            if name in role or (name[-2:] in ("tr", "ts") and name[:-2] in role):
                return role
    return None


def tell_apart(files: Sequence[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """The images and the masks. If there is a folder `images/`, pictures outside it are neither."""
    roles = {folder: folder_role(folder.relative_to(root).parts) for folder in {f.parent for f in files}}
    images, masks, others = (
        [f for f in files if roles[f.parent] is r] for r in (IMAGE_WORDS, MASK_WORDS, None)
    )
    masks += _masks_among(others, root, pictures_known=bool(images))
    if not masks:
        masks = _masks_among(images, root, pictures_known=False)
    unwanted = set(masks)
    return [file for file in images or others if file not in unwanted], sorted(masks)


def _masks_among(files: list[Path], root: Path, *, pictures_known: bool) -> list[Path]:
    stems = defaultdict(set)
    for file in files:
        stems[file.parent].add(stem_key(file))
    starts = {file: known_start(stem_key(file), stems[file.parent], whole=False) for file in files}
    named = {f: start for f in files if (start := MASK_SUFFIX.sub("", stem_key(f))) != stem_key(f)}
    named = {file: start for file, start in named.items() if start in stems[file.parent]}
    owners = {(file.parent, start) for file, start in named.items()}
    kinds = _kinds(files, root, starts)
    looks = _looks(kinds) if len(kinds) > 1 or pictures_known else {}
    # Beside pictures, a blank image that other names start with is still an image.
    mixed = {file.parent for file, look in looks.items() if look is Look.PICTURE}
    owners |= {(f.parent, s) for f, s in starts.items() if s and f.parent in mixed and looks[f] is Look.MASK}
    owners -= {(file.parent, stem_key(file)) for file in named}
    # Where everything looks like a mask, as drawings do, only a name such as `a_mask` tells.
    by_look = pictures_known or any(look is not Look.MASK for look in looks.values())
    return [
        file
        for file in files
        if (file.parent, stem_key(file)) not in owners
        and (
            (by_look and looks.get(file) is Look.MASK)
            or (file in named and looks.get(file) is not Look.PICTURE)
        )
    ]


def _kinds(files: list[Path], root: Path, starts: dict[Path, str]) -> list[list[Path]]:
    """Files whose paths differ only in numbers and rare words."""
    folders = {f: [template(part) for part in f.relative_to(root).parts] for f in {f.parent for f in files}}
    variety = Counter(level for level, _ in {pair for parts in folders.values() for pair in enumerate(parts)})
    homes = defaultdict(list)
    for file in files:
        parts = enumerate(folders[file.parent])
        homes[tuple(part if variety[level] <= MOST_FOLDER_KINDS else "" for level, part in parts)].append(
            file
        )
    kinds = defaultdict(list)
    spaces = str.maketrans(SEPARATORS, " " * len(SEPARATORS))
    for home, own in homes.items():
        words = {file: set(template(fold_case(stem(file))).translate(spaces).split()) for file in own}
        counts = Counter(word for each in words.values() for word in each)
        for file in own:
            common = frozenset(word for word in words[file] if counts[word] >= max(2, COMMON * len(own)))
            named = MASK_SUFFIX.search(stem(file))
            kinds[home, image_suffix(file.name), common, bool(starts[file]), named and named[1]].append(file)
    return list(kinds.values())


def _looks(kinds: list[list[Path]]) -> dict[Path, Look]:
    """A few files speak for their kind, unless they disagree."""
    samples = [kind[:: -(-len(kind) // PROBES)] for kind in kinds]
    probed = [file for sample in samples for file in sample]
    looks = dict(zip(probed, in_threads(_look, probed, "Looking for masks"), strict=True))
    for kind, sample in zip(kinds, samples, strict=True):
        seen = {looks[file] for file in sample}
        if seen >= {Look.PICTURE, Look.MASK}:
            looks.update(zip(kind, in_threads(_look, kind, "Looking for masks"), strict=True))
        else:
            looks |= dict.fromkeys(kind, next(iter(seen - {Look.UNSURE}), Look.UNSURE))
    return looks


def _look(path: Path) -> Look:
    """Most of a mask is flat, and its objects hold a few values, one each, or values near the highest."""
    try:
        scan = read_scan(path)
    except InputError:
        return Look.UNSURE
    step = max(1, min(scan.shape[-2:]) // 256)
    rows = tall(scan.pixels[:: len(scan.pixels) // 16 + 1]) if scan.stack else scan.pixels
    pixels = np.atleast_3d(rows[::step, ::step]).sum(axis=2, dtype=float)
    flat, levels = np.mean(pixels[:, 1:] == pixels[:, :-1]), np.unique(pixels)
    if len(levels) <= 2 or (len(levels) <= MAX_CLASSES and flat >= 0.75):
        return Look.MASK
    if flat < 0.5:
        return Look.PICTURE
    middling = np.count_nonzero((pixels > 0.1 * levels[-1]) & (pixels < 0.85 * levels[-1]))
    is_plain = (is_flat(pixels) and not scan.lossy) or 2 * middling < np.count_nonzero(
        pixels >= 0.85 * levels[-1]
    )
    return Look.MASK if is_plain and levels[0] == 0 else Look.UNSURE
