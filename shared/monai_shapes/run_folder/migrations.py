"""Reading what earlier formats stored."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ..files import read_json

CT_NOTE = re.compile(r"Intensities from (\S+) to (\S+) are kept")


def stored_record(folder: Path) -> dict[str, Any] | None:
    """`run.json`, with whatever later formats have added and the stored one implies."""
    if (folder / "run.json").is_file():
        record = read_json(folder / "run.json")
        return _with_plan(record) if record.get("format_version") == 1 and "data" in record else record
    if (folder / "settings.json").is_file() and (folder / "checkpoint.pt").is_file():
        settings = read_json(folder / "settings.json")  # All that hbsn_signature kept in format 1.
        return {
            "format_version": 1,
            "first_format": 1,
            "bundle": "hbsn_signature",
            "command": "",
            "settings": settings,
        }
    return None


def with_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """Format 1 stored the pixel counts, but not the sensitivity and the precision that follow from them."""
    overlap = scores["overlap_pixels"].where(scores["true_pixels"] > 0)
    return scores.assign(
        sensitivity=overlap / scores["true_pixels"], precision=overlap / scores["predicted_pixels"].clip(1)
    )


def _with_plan(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stretched every image to a square, and named a CT window in its notes alone."""
    settings, data = record["settings"], record["data"]
    noted = [
        [float(end) for end in found.groups()] for note in data["notes"] if (found := CT_NOTE.match(note))
    ]
    plan = {
        "grid": [settings["image_size"]] * 2,
        "channels": data["channels"],
        "window": noted[0] if noted else None,
    }
    modality = {} if settings.get("window") or "window" not in settings else {"is_ct": bool(noted)}
    return record | {"first_format": 1, "plan": plan, "data": data | modality}
