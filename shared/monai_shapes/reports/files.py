"""Tables and figures as the contents of files, and writing those without touching anything of the user's."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ..outputs import OutputFolder
from ..tables import write_table

Content: TypeAlias = str | bytes | pd.DataFrame


def write_files(folder: Path, files: Mapping[str, Content]) -> None:
    """All of them, or none if one would replace a file of the user's."""
    output = OutputFolder(folder)
    output.refuse_to_replace(folder / name for name in files)
    for name, content in files.items():
        with output.writing(folder / name) as partial:
            if isinstance(content, pd.DataFrame):
                write_table(content, partial)
            else:
                partial.write_bytes(content.encode() if isinstance(content, str) else content)
