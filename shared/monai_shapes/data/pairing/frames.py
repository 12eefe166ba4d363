"""Masks of single frames or slices, such as `loop7_012.png` or `loop7/012.png` for `loop7.avi`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ..formats.pictures import PICTURE_SUFFIXES
from ..formats.reading import image_suffix, read_scan
from ..layouts.listing import Listing
from ..layouts.names import fold_case, stem, stem_key
from .matching import known_start

FRAME = re.compile(r"[_\-. ]*(?:(?<![a-z])(?:frame|slice|f|z|t)[_\-. ]?)?\d+", re.IGNORECASE)


def joined_frames(images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, list[Path]]:
    """The masks of frames, by the name that one file of them all would have."""
    stacks = {stem_key(image): image for image in images if image_suffix(image.name) not in PICTURE_SUFFIXES}
    joined, example = defaultdict(list), None
    for mask in masks if stacks else ():
        if image_suffix(mask.name) not in (*PICTURE_SUFFIXES, ".tif", ".tiff"):
            continue
        name, home = stem(mask), mask.parent
        if not (start := known_start(name, stacks, whole=True)) and stem_key(home) in stacks:
            name, start, home = f"{stem(home)}_{name}", stem(home), home.parent
        if start and len(FRAME.findall(rest := name[len(start) :])) == 1:
            joined[home / f"{start}{FRAME.sub('', rest)}{mask.suffix}"].append(mask)
            example = example or (stacks[fold_case(start)], mask)
    with suppress(InputError):  # Checking the files reports it.
        if example and read_scan(example[0]).stack and not read_scan(example[1]).stack:
            return dict(joined)
    return {}


def give_frames(listing: Listing) -> None:
    """Once the masks are chosen, each joint name gives way to its files."""
    for entry in listing.entries if listing.frames else ():
        for sources in entry.masks.values():
            names = [name for name in sources if isinstance(name, Path)]
            sources[:] = [file for name in names for file in listing.frames.get(name, [name])]


def frame_number(mask: Path, image: Path) -> int | None:
    """The one number in a mask's name that is not its image's."""
    own, theirs = (Counter(map(int, re.findall(r"\d+", stem(path)))) for path in (mask, image))
    if own.total() > 1 or stem_key(mask.parent) != stem_key(image):
        own -= theirs
    return next(iter(own)) if own.total() == 1 else None
