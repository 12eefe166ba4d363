"""Opening labelled data: every file is checked, and every problem is listed at once."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from .cases import LabelledData
from .exports.finding import choose_author
from .formats.series import is_series
from .layouts.listing import Entry, Listing
from .layouts.names import case_names, common_folder, stem
from .layouts.recognition import images_to_predict, list_dataset, note_unused_files
from .masks.labels import Labels
from .masks.rules import UNNAMED
from .opening.checking import checked
from .opening.questions import Answers
from .pairing.frames import give_frames
from .pairing.selection import keep_structures
from .pairing.sets import choose_masks
from .phantoms import built_in_phantoms

logger = logging.getLogger(__name__)


def open_dataset(
    dataset_dir: str | Path | None,
    *,
    include_normal: bool = False,
    window: Sequence[float] | None = None,
    size: int | None = None,
    labels: Mapping[str, Any] | None = None,
    masks: str | None = None,
    fill_outlines: bool | None = None,
    group_by: str | None = None,
    empty_slices: str | None = None,
    first_frame: int | None = None,
) -> LabelledData:
    """Recognise, check and describe a data set. Without a folder, it is the built-in phantoms.

    `include_normal` keeps BUSI's scans without a lesion. `window` is the lowest and highest intensity kept.
    `size` is the grid that `cached_pixels` will be asked for; naming it now saves decoding the images twice.
    The other options answer the questions that doubtful data raises, and beat those in a `dataset.json`.
    """
    answers = Answers(labels, masks, fill_outlines, group_by, empty_slices, first_frame)
    listing = list_dataset(built_in_phantoms() if dataset_dir is None else _absolute(dataset_dir))
    answers = answers.over(listing.answers)
    if dataset_dir is None:
        listing.notes.append("No dataset_dir was given, so these are generated phantoms.")
    if listing.layered:
        choose_author(listing, answers.masks)
    elif not any(entry.masks for entry in listing.entries):
        choose_masks(listing, answers.masks)
        give_frames(listing)
    elif answers.masks:
        keep_structures(listing, answers.masks)
    note_unused_files(listing)
    if listing.layout == "BUSI" and not include_normal:
        lesions = [entry for entry in listing.entries if entry.stratum != "normal"]
        if left_out := len(listing.entries) - len(lesions):
            listing.notes.append(f"{left_out} normal scans are left out; include_normal keeps them.")
        listing.entries = lesions
    return _logged(checked(listing, answers, window, size))


def from_datalist(
    items: Iterable[Mapping[str, Any]],
    structures: Sequence[str],
    *,
    window: Sequence[float] | None = None,
    channels: int | None = None,
    empty_slices: str | None = None,
) -> LabelledData:
    """Data from MONAI Label's items of `image` and `label`, where the value k marks structures[k - 1]."""
    entries = [Entry(_absolute(item["image"]), {UNNAMED: [_absolute(item["label"])]}) for item in items]
    if not entries:
        raise InputError("There are no labelled images yet.")
    root = common_folder(entry.image for entry in entries)
    labels: Labels = {name: (value,) for value, name in enumerate(structures, 1)}
    if len(structures) == 1:
        labels = {structures[0]: (1, 255)}
    listing = Listing(
        "datalist",
        root,
        entries,
        labels=labels,
        declared_channels=channels,
        drawn_as_stored=True,
        may_ask=False,
    )
    return _logged(checked(listing, Answers(fill_outlines=False, empty_slices=empty_slices), window, None))


def find_images(path: str | Path, *, channel_files: int = 1, series: bool = False) -> dict[str, Path]:
    """The images to predict, by case name: one file, or a folder's without the masks of labelled ones.

    With `series`, a DICOM series is one image; otherwise each of its slices is.
    """
    path = _absolute(path)
    if not path.exists() and not is_series(path):
        raise InputError(f"{path}: there is no such file or folder")
    if not path.is_dir() and path.suffix.lower() not in (".csv", ".tsv", ".json"):
        return {stem(path): path}
    images = (
        images_to_predict(path, series=series)
        if path.is_dir()
        else [e.image for e in list_dataset(path).entries]
    )
    if channel_files > 1:
        images = [image for image in images if stem(image).endswith("_0000")]
    if not images:
        raise InputError(f"{path}: it holds no image in a supported format")
    images = list(dict.fromkeys(images))
    names = case_names(images)
    return dict(sorted(zip(names, images, strict=True)))


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(str(path)).expanduser()))  # noqa: PTH100 (links keep their names)


def _logged(data: LabelledData) -> LabelledData:
    logger.info("%s: %d cases, laid out as %s.", data.name, len(data.cases), data.layout)
    for note in data.notes:
        logger.info(note)
    return data
