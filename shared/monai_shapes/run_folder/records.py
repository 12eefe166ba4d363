"""`run.json`: what a run was started with, and how a later command differs from it."""

import re
import uuid
from importlib.metadata import version
from typing import Any

from ..data.cases import LabelledData
from ..data.groups.duplicates import duplicate_pairs
from ..data.store import digest
from ..version import FORMAT_VERSION, __version__

Record = dict[str, Any]
OTHER_MASKS = "external"  # in place of a bundle's name, in a run that `score` wrote
LIBRARIES = ("monai", "torch", "numpy", "pytorch-ignite", "timm", "mlflow")
DATA_CHANGES = {
    "fingerprint": "the images or masks have changed",
    "spacings": "the images' spacing has changed",
    "is_ct": "the modality has changed to or from CT",
}


def new_record(*, bundle: str, command: str, settings: dict[str, Any], **more: Any) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "first_format": FORMAT_VERSION,  # It stays when the run is migrated.
        "id": uuid.uuid4().hex,
        "bundle": bundle,
        "command": command,
        "settings": settings,
        "versions": {"monai-shapes": __version__} | {name: version(name) for name in LIBRARIES},
    } | more


def describe_data(data: LabelledData, notes: list[str]) -> dict[str, Any]:
    return {
        "name": data.name,
        "layout": data.layout,
        "fingerprint": data.fingerprint,
        "spacings": digest([case.spacing and [f"{mm:.5g}" for mm in case.spacing] for case in data.cases]),
        "is_ct": data.is_ct,
        "cases": len(data.cases),
        "structures": list(data.structures),
        "channels": data.channels,
        "notes": [*data.notes, *notes],
        "duplicates": len({index for pair in duplicate_pairs(data) for index in pair}),
    }


def given_options(record: Record) -> set[str]:
    """The ids that its command names."""
    return set(re.findall(r" '?--([^\s']+)", record["command"]))


def data_changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        change for key, change in DATA_CHANGES.items() if key in old and key in new and old[key] != new[key]
    ]


def differences(old: Record, new: Record) -> list[str]:
    if changes := data_changes(old.get("data", {}), new.get("data", {})):
        return [f"{changes[0]} ({old['data']['cases']} cases then, {new['data']['cases']} now)"]
    before, now = ({"bundle": record["bundle"]} | record["settings"] for record in (old, new))
    names = before.keys() | now.keys()
    if old["format_version"] < new["format_version"]:
        # The configs have gained and lost ids since. Data that is read the same needs no such options.
        names = (before.keys() & now.keys()) | (given_options(old) | given_options(new)) & names
        names -= {"labels", "masks", "fill_outlines", "group_by"}
    return [
        f"`{name}` was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in sorted(names)
        if before.get(name) != now.get(name)
    ]
