"""The names of files, folders and cases."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from ..formats.reading import image_suffix

# Endings that say no more than "this is the mask", and so do not tell sets of masks apart.
MASK_SUFFIX = re.compile(r"[_\-. ](mask|seg|segmentation|lesion|label|gt)(?P<part>_\d+)?$", re.IGNORECASE)
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before a file's name.
IMAGE_WORDS = frozenset({"images", "image", "imgs", "img", "jpegimages"})
MASK_WORDS = frozenset({"masks", "mask", "labels", "label"})
TRAIN, VAL, TEST = "train", "val", "test"
PARTS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset", "traindata"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "validset", "dev"), VAL),
    **dict.fromkeys(("test", "testing", "tests", "testset", "testdata", "holdout", "heldout"), TEST),
}
RUNS = re.compile(r"\d+|[^\W\d_]+")


def writable(name: str) -> str:
    """With each byte that is not UTF-8 spelled out, as `%E9`."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:X}", name)


def stem(path: Path) -> str:
    """A file's name without its image extensions: `JPCLN001.IMG.png` gives `JPCLN001`."""
    name = unicodedata.normalize("NFC", writable(path.name))
    while (suffix := image_suffix(name)) and name[: -len(suffix)].strip("."):
        name = name[: -len(suffix)]
    return name


def relative(path: Path, root: Path) -> str:
    return writable(os.path.relpath(path, root).replace(os.sep, "/"))


def common_folder(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath({file.parent for file in files}))


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items both start with."""
    return next(
        (k for k, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def stem_key(path: Path) -> str:
    return fold_case(stem(path))


def template(name: str) -> str:
    """What names that differ only in their numbers have in common."""
    return re.sub(r"\d+", "#", name)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`TestSet_2` gives test, set and 2."""
    return tuple(RUNS.findall(fold_case(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", writable(name)))))


def part_of(names: Iterable[str]) -> str | None:
    """The part of a ready split that the last of these names to speak of one stands for."""
    for name in reversed(list(names)):
        found = {PARTS[word] for word in words(name) if word in PARTS}
        if len(found) == 1 or found == {TRAIN, VAL}:
            return min(found)
    return None


def without_part(folder: str) -> str:
    """A folder's name without a split's words: `train_masks` gives `masks`."""
    if not part_of([folder]):
        return writable(folder)
    rest = [word for word in words(folder) if word not in PARTS and word not in ("set", "data", "dataset")]
    # A letter or a year only tells test sets apart.
    return (
        "" if len(rest) == 1 and (len(rest[0]) == 1 or re.fullmatch(r"20\d\d", rest[0])) else "_".join(rest)
    )


def without_role(folder: str) -> str:
    """What a folder's name says beyond a split, and beyond holding images or masks."""
    name = fold_case(without_part(folder))
    own = [word for word in words(without_part(folder)) if word not in IMAGE_WORDS | MASK_WORDS]
    return "" if name in IMAGE_WORDS else "_".join(own) if RUNS.search(name) else name


def case_names(images: Sequence[Path]) -> list[str]:
    """File names without extension. Where they collide, the folders come before, then the extension after."""
    depth = len(Path(os.path.commonpath(images)).parts) if images else 0
    names = [stem(path) for path in images]
    longer: list[Callable[[str, Path], str]] = [
        lambda name, path: writable("_".join([*path.parent.parts[depth:], name])),
        lambda name, path: f"{name}_{image_suffix(path.name)[1:]}",
    ]
    for lengthen in longer:
        counts = Counter(map(fold_case, names))
        proposed = [
            lengthen(n, p) if counts[fold_case(n)] > 1 else n for n, p in zip(names, images, strict=True)
        ]
        if len(set(map(fold_case, proposed))) > len(counts):
            names = proposed
    taken: set[str] = set()
    for index in sorted(range(len(names)), key=lambda index: str(images[index])):
        while fold_case(names[index]) in taken:
            names[index] += "_"
        taken.add(fold_case(names[index]))
    return names
