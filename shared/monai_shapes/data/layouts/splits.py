"""A ready split into training, validation and test parts, from folders, lists or file names."""

from collections import defaultdict
from pathlib import Path

from .listing import Listing
from .names import PARTS, TEST, TRAIN, VAL, part_of, relative, stem, stem_key, words
from .text import read_text
from .walking import files_in

LIST_FOLDERS = ("", "ImageSets/Segmentation", "splits")


def assign_parts(listing: Listing) -> None:
    """Complete what the layout itself has said. Where all images are of one part, there is no split."""
    entries = listing.entries
    if len({entry.part for entry in entries}) == 1:
        folders = {e.image.parent for e in entries if e.image.is_relative_to(listing.root)}
        by_folder = {folder: part_of(relative(folder, listing.root).split("/")) for folder in folders}
        by_name = [PARTS.get(next(iter(words(stem(entry.image))), "")) for entry in entries]
        for found in (
            [by_folder.get(entry.image.parent) for entry in entries],
            _by_lists(listing),
            by_name if None not in by_name else [],
        ):
            if len({part or TRAIN for part in found}) > 1:
                for entry, part in zip(entries, found, strict=True):
                    entry.part = part
                break
    is_split = len({entry.part or TRAIN for entry in entries}) > 1
    for entry in entries:
        entry.part = entry.part or TRAIN if is_split else None


def _by_lists(listing: Listing) -> list[str | None]:
    """`train.txt`, `val.txt` and `test.txt` name an image a line."""
    homes = [listing.root / folder for folder in LIST_FOLDERS]
    lists = {
        path: part
        for home in filter(Path.is_dir, homes)
        for path in files_in(home)
        if path.suffix.lower() == ".txt" and (part := part_of([path.stem]))
    }
    rows = defaultdict(list)
    for row, entry in enumerate(listing.entries if lists else ()):
        rows[stem_key(entry.image)].append(row)
    parts: list[str | None] = [None] * len(listing.entries)
    for path in sorted(lists, key=lambda path: (TRAIN, VAL, TEST).index(lists[path])):
        for line in filter(None, map(str.strip, read_text(path).replace("\\", "/").split("\n"))):
            named = Path(line) if stem_key(Path(line)) in rows else Path(line.split()[0])
            own = rows.get(stem_key(named), [])
            for row in [
                row for row in own if listing.entries[row].image.parent.name == named.parent.name
            ] or own:
                parts[row] = lists[path]
                listing.descriptions.add(path)
    return parts
