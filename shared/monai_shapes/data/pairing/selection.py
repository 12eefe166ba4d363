"""The option `masks`: which sets of masks it names.

A term is a folder, an ending, or `folder/ending`, and `*` in it stands for anything. Commas part terms.
"""

import re

from ...errors import InputError
from ..layouts.listing import Listing, MaskSet, Sources
from ..layouts.names import fold_case
from ..opening.questions import some
from .matching import SEPARATORS

Sets = dict[MaskSet, Sources]


def select(sets: Sets, masks: str, *, required: bool = True) -> list[Sets]:
    """The sets of each term. If a term names none, that is an error, or else gives an empty list."""
    for terms in ([masks], masks.split(",")):
        chosen = [{name: sets[name] for name in _named(sets, term)} for term in terms]
        if all(chosen):
            return chosen
    if required:
        known = some((name_of(name, sets) for name in sets), 8) or "none"
        raise InputError(f"masks is {masks!r}, but the data's sets of masks are: {known}")
    return []


def keep_structures(listing: Listing, masks: str) -> None:
    """Where the layout names the structures, as a table's columns do, `masks` chooses among them."""
    sets: Sets = {
        MaskSet(ending=column): {} for entry in listing.entries[:1] for column in entry.masks if column
    }
    columns = [name.ending for own in select(sets, masks.replace(" ", "_")) for name in own]
    for entry in listing.entries:
        entry.masks = {column: entry.masks[column] for column in columns}


def name_of(name: MaskSet, sets: Sets) -> str:
    """The shortest term that names this set alone."""
    ending = name.ending.lstrip("-. ")  # An option's value must not start with a hyphen.
    terms = [name.folder.rpartition("/")[2], name.folder, ending]
    if any(other != name and other.folder == name.folder for other in sets):
        terms.reverse()
    return next((t for t in terms if t and _named(sets, t) == [name]), f"{name.folder}/{ending}")


def _named(sets: Sets, term: str) -> list[MaskSet]:
    pattern = re.compile(".*".join(map(re.escape, _plain(term).split("*"))))
    exact = [name for name in sets if pattern.fullmatch(_plain(f"{name.folder}/{name.ending}"))]
    return exact or [name for name in sets if any(map(pattern.fullmatch, _terms(name)))]


def _terms(name: MaskSet) -> list[str]:
    parts = _plain(f"{name.folder}/{name.ending}").split("/")
    return ["/".join(parts[start:stop]) for stop in range(len(parts) + 1) for start in range(stop)]


def _plain(term: str) -> str:
    return "/".join(part.strip(SEPARATORS) for part in fold_case(term).replace("\\", "/").split("/"))
