"""The user's `spacing`, for files that state none: one for them all, or a table with a row for each image."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..data.formats.scan import VOLUME, Scan
from ..data.layouts.case_table import spacing_in_row
from ..data.layouts.names import fold_case, stem
from ..data.layouts.text import read_rows
from ..errors import InputError

Spacing = tuple[float, ...] | None
SpacingOf = Callable[[Path | None], Spacing]  # of a file, or of an array


def given_spacing(spacing: Any) -> SpacingOf:
    """From nothing, a number of mm, those along each axis of an image or of a volume, or a CSV file."""
    if isinstance(spacing, str | os.PathLike):
        return SpacingTable(Path(spacing).expanduser())
    stack = VOLUME if isinstance(spacing, list | tuple | np.ndarray) and len(spacing) == 3 else None
    fixed = (
        None
        if spacing is None
        else Scan(np.empty(0), source="The options", stack=stack).with_spacing(spacing).spacing
    )
    return lambda path: fixed


def with_given_spacing(scan: Scan, spacing_of: SpacingOf, path: Path | None = None) -> Scan:
    if scan.spacing or not (spacing := spacing_of(path)):
        return scan
    if scan.stack == VOLUME and len(spacing) < 3:
        raise InputError(
            f"{scan.source}: it is a volume, so its `spacing` needs [slices, rows, columns], "
            "or a column `spacing_z`"
        )
    return scan.with_spacing(spacing if scan.stack == VOLUME else spacing[-2:])


class SpacingTable:
    """`image` holds the end of a file's path, with or without its suffix. The longest match counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spacings: dict[tuple[str, ...], set[Spacing]] = defaultdict(set)
        for line, row in read_rows(path, "image")[1].items():
            try:
                spacing = spacing_in_row(row)
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {error}") from error
            if spacing:
                named = Path(fold_case(row.get("image", "")).replace("\\", "/"))
                self.spacings[tuple(part for part in named.parts if part != "..")].add(spacing)
        if not self.spacings:
            raise InputError(f"{path}: no row has a `spacing`. Give it the columns `image` and `spacing`.")

    def __call__(self, image: Path | None) -> Spacing:
        if image is None:
            return None
        *folders, name = Path(fold_case(os.path.abspath(image))).parts  # noqa: PTH100 (links keep their names)
        for start in range(len(folders) + 1):
            for last in (name, fold_case(stem(image))):
                if found := self.spacings.get((*folders[start:], last)):
                    if len(found) > 1:
                        raise InputError(f"{image}: {self.path} gives it several spacings")
                    return next(iter(found))
        return None
