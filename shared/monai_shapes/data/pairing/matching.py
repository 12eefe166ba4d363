"""Which image a mask belongs to, by what their names share."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from pathlib import Path
from typing import NamedTuple

from ..layouts.listing import Entry
from ..layouts.names import MASK_SUFFIX, RUNS, fold_case, shared_length, stem

SEPARATORS = "_-. "
MOST_WORDS = 12  # of a name, that are searched for an image's

Place = tuple[str, ...]  # the folders that images and masks have in common
Name = tuple[Place, str]


class Match(NamedTuple):
    images: list[Path]  # one, unless the mask has no image or fits several
    ending: str = ""  # what the mask's name has beyond the image's

    def problem(self, mask: Path) -> str:
        if not self.images:
            return f"{mask}: no image matches this mask"
        return f"{mask}: its name fits {' and '.join(f'{i.parent.name}/{i.name}' for i in self.images[:3])}"


def match_masks(images: Mapping[Path, Name], masks: Mapping[Path, Name]) -> dict[Path, Match]:
    """A mask's name starts with its image's, or else holds what tells that image from the others."""
    by_name: dict[Place, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for image, (place, name) in images.items():
        by_name[place][fold_case(name)].append(image)
    matches = {}
    for mask, (place, name) in masks.items():
        if start := known_start(name, by_name.get(place, ()), whole=True):
            matches[mask] = Match(by_name[place][fold_case(start)], name[len(start) :])
    rest = {mask: name for mask, name in masks.items() if mask not in matches and name[0] in by_name}
    matches |= _by_core(by_name, rest) if rest else {}
    for mask, (owners, ending) in matches.items():
        if len(owners) > 1:
            matches[mask] = Match(
                [image for image in owners if image.suffix == mask.suffix] or owners, ending
            )
    return {mask: matches.get(mask, Match([])) for mask in masks}


def known_start(name: str, known: Container[str], *, whole: bool) -> str:
    """The longest start of a name that is in the case-folded `known`, and splits no word or number."""
    if whole and fold_case(name) in known:
        return name
    for end in range(len(name) - 1, 0, -1):
        last, following = name[end - 1], name[end]
        runs_on = (last.isdigit() and following.isdigit()) or (
            last.isalpha() and following.isalpha() and not (last.islower() and following.isupper())
        )
        if not runs_on and fold_case(name[:end]) in known:
            return name[:end]
    return ""


def add_masks(
    entries: Sequence[Entry], structure: str, masks: Iterable[Path], names: Mapping[Path, str] | None = None
) -> list[str]:
    """Give each entry its mask, and any further pieces such as `_mask_1`. Returns the problems."""
    names = names or {}
    images: dict[Path, Name] = {e.image: ((), names.get(e.image) or stem(e.image)) for e in entries}
    found, problems = defaultdict(list), []
    for mask, match in match_masks(
        images, {mask: ((), names.get(mask) or stem(mask)) for mask in masks}
    ).items():
        if len(match.images) == 1:
            found[match.images[0]].append(mask)
        else:
            problems.append(match.problem(mask))
    for entry in entries:
        entry.masks[structure] = [*found[entry.image]]
        problems += several_masks(entry.image, found[entry.image])
        problems += [] if found[entry.image] else [missing_mask(entry.image, structure)]
    return problems


def missing_mask(image: Path, structure: str) -> str:
    return f"{image}: it has no mask{f' of {structure}' if structure else ''}"


def several_masks(image: Path, masks: Iterable[Path]) -> list[str]:
    whole = [mask.name for mask in masks if not is_piece(stem(mask))]
    return [f"{image}: it has several masks, {' and '.join(whole)}; keep one"] if len(whole) > 1 else []


def is_piece(name: str) -> bool:
    suffix = MASK_SUFFIX.search(name)
    return bool(suffix and suffix["part"])


def _by_core(
    by_name: Mapping[Place, Mapping[str, list[Path]]], masks: Mapping[Path, Name]
) -> dict[Path, Match]:
    """Pairs such as `21_training` and `21_manual1`, or `image_7` and `mask_7`.

    An image's core is its name without the words that all the images in its place have. Where a mask holds
    several cores, the one counts that leaves the commonest ending.
    """
    cores: dict[Place, dict[Place, str]] = {}
    shared, vocabulary = {}, {}
    alone = 2 * sum(len(names) == 1 for names in by_name.values()) > len(by_name) > 1
    for place, names in by_name.items():
        shared[place] = reduce(and_, (Counter(_words(name)) for name in names))
        cores[place] = {_without(name, shared[place]): name for name in names if len(names) > 1 or alone}
        vocabulary[place] = {word for core in cores[place] for word in core}
    options = {}
    for mask, (place, name) in masks.items():
        own = [word for word in _without(fold_case(name), shared[place]) if word in vocabulary[place]]
        owners = [cores[place][run] for run in _runs(own[:MOST_WORDS]) if run in cores[place]]
        options[mask] = [Match(by_name[place][owner], _beyond(name, owner)) for owner in owners]
    endings = Counter(fold_case(match.ending) for matches in options.values() for match in matches)
    best = {
        m: max(own, key=lambda match: endings[fold_case(match.ending)]) for m, own in options.items() if own
    }
    return {mask: match for mask, match in best.items() if alone or endings[fold_case(match.ending)] > 1}


def _words(name: str) -> list[str]:
    return list(map(_plain, RUNS.findall(name)))


def _plain(word: str) -> str:
    """`007` and `7` are one number."""
    return fold_case(word).lstrip("0") or "0"


def _without(name: str, shared: Counter[str]) -> Place:
    left, own = shared.copy(), []
    for word in _words(name):
        left[word] -= 1
        if left[word] < 0:
            own.append(word)
    return tuple(own)


def _runs(words: list[str]) -> Iterator[Place]:
    """The longest first."""
    for length in range(len(words), 0, -1) if words else [0]:
        yield from (tuple(words[start : start + length]) for start in range(len(words) - length + 1))


def _beyond(mask: str, image: str) -> str:
    """The mask's name without the words at either end that the image's has there too."""
    spans, theirs = list(RUNS.finditer(mask)), _words(image)
    own = [_plain(span[0]) for span in spans]
    head = shared_length(own, theirs)
    tail = shared_length(own[head:][::-1], theirs[head:][::-1])
    middle = spans[head : len(spans) - tail]
    if head or tail:
        return mask[spans[head - 1].end() if head else 0 : middle[-1].end()] if middle else ""
    return "_".join(span[0] for span in spans if _plain(span[0]) not in theirs)
