"""Printing in any system's encoding."""

import io
import sys


def escape_what_cannot_be_printed() -> None:
    """On Windows, output that goes to a file has a code page, which lacks Greek and most file names."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
