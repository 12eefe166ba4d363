"""What suits a data set unless the user says otherwise: its channels, its window and its augmentation."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..cases import Case, LabelledData
from ..inspection import ImageFacts
from ..layouts.listing import Listing
from ..layouts.names import words, writable
from ..masks.rules import Meaning

CT_WINDOW = (-1000.0, 400.0)  # Hounsfield units: from air to beyond soft tissue
COLOUR_SHARE = 0.1  # with fewer colour images than this, the data is grey
SMALL_TURN, USUAL_TURN = 10.0, 20.0
SIDED = re.compile(
    r"l|r|lt|rt|lv|rv|la|ra|(left|right|cxr|thora|cardi|heart|chest|lung).*|.*(lungs?|chest|cxr)"
)


def valid_window(window: Any) -> tuple[float, float] | None:
    if window is None:
        return None
    try:
        low, high = np.array(window, float).tolist()
        if -np.inf < low < high < np.inf:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"window must be the lowest and the highest intensity, such as [-160,240], not {window!r}"
    )


def _channels(listing: Listing, images: Collection[ImageFacts]) -> int:
    counts = Counter(facts.samples for facts in images)
    if listing.declared_channels in (2, 4) and any(facts.has_alpha for facts in images):
        return listing.declared_channels
    if listing.channel_files > 1 or counts.keys() - {1, 3}:
        return counts.most_common(1)[0][0]
    return 3 if counts[3] >= COLOUR_SHARE * len(images) else 1


def other_channel_counts(listing: Listing, images: dict[Path, ImageFacts]) -> list[str]:
    usual = _channels(listing, images.values())
    fitting = {1, 3} if usual in (1, 3) else {usual}
    return [
        f"{path}: it has {facts.samples} channel(s), and the data has {usual}"
        for path, facts in images.items()
        if facts.samples not in fitting
        and not (facts.has_alpha and usual in (2, 4) and facts.samples < usual)
    ]


def with_defaults(
    listing: Listing,
    cases: list[Case],
    meanings: dict[str, Meaning],
    window: tuple[float, float] | None,
    size: int | None,
) -> LabelledData:
    notes, images = list(listing.notes), [case.facts for case in cases]
    if any(mask.drawing for case in cases for mask in case.masks):
        notes.append(f"The structures are the classes of the {listing.layout} export.")
    else:
        notes += map(str, meanings.values())
    if 0 < (unspaced := sum(case.spacing is None for case in cases)) < len(cases):
        notes.append(f"{unspaced} of {len(cases)} cases have no spacing.")
    channels = listing.channels or _channels(listing, images)
    if channels == 1 and (coloured := sum(facts.samples == 3 for facts in images)):
        notes.append(f"{coloured} images in colour are read as grey.")
    if channels in (1, 3) and (layered := sum(facts.has_alpha for facts in images)):
        notes.append(f"{layered} images have an unused alpha channel; `channel_names` can declare it.")
    is_ct = listing.is_ct or all(facts.is_ct for facts in images)
    if is_ct and any(facts.kind != "signed" for facts in images):
        is_ct = False
        notes.append("This CT is not stored in Hounsfield units, so it gets no standard window.")
    window = window or (CT_WINDOW if is_ct else None)
    structures = [name for meaning in meanings.values() for name in meaning.structures]
    mirror = listing.mirror
    if mirror is None:
        names = [word for name in (*structures, listing.root.name) for word in words(name)]
        mirror = len(structures) == 1 and not any(map(SIDED.fullmatch, names))
    if not mirror:
        notes.append("Left and right may differ here, so by default images are not mirrored or rotated far.")
    return LabelledData(
        name=listing.layout if listing.channels else writable(listing.root.name),
        layout=listing.layout,
        root=listing.root,
        cases=cases,
        meanings=meanings,
        channels=channels,
        channel_files=listing.channel_files,
        is_ct=is_ct,
        mirror=mirror,
        max_rotation=listing.max_rotation or (USUAL_TURN if mirror else SMALL_TURN),
        window=window,
        size=size,
        notes=notes,
        layered=listing.layered,
        left_out={reason: paths for reason, paths in listing.left_out.items() if paths},
    )
