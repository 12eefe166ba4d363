"""The release, and the format of what it stores."""

from pathlib import Path

from .errors import InputError

__version__ = "0.2.0"
FORMAT_VERSION = 2


def require_known_format(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, and this release reads versions up to {FORMAT_VERSION}. "
            "Upgrade monai-shapes."
        )
