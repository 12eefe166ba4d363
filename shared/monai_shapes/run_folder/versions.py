"""The names and the format version of what a run stores."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import read_json

FORMAT_VERSION = 1


def require_known_format(version: object, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade monai-shapes."
        )


def read_summary(run_dir: Path) -> dict[str, Any]:
    path = run_dir / "summary.json"
    if not path.is_file():
        raise InputError(f"{run_dir} is not a run folder with a finished fold: it has no summary.json.")
    summary = read_json(path)
    require_known_format(summary.get("format_version"), path)
    return summary
