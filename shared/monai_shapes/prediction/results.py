"""A folder of results by case, which many commands may fill, and where no case replaces another."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from pathlib import Path

from filelock import FileLock

from ..data.formats.reading import source_files
from ..data.inspection import DETACHED_HEADERS
from ..data.layouts.names import fold_case, stem
from ..data.store import digest, in_threads
from ..errors import InputError
from ..files import read_json, write_json
from ..outputs import OutputFolder, file_digest
from ..tables import Row, read_rows, write_rows

logger = logging.getLogger(__name__)


class ResultsFolder(OutputFolder):
    """Keeps a hidden list of which file each case's results came from."""

    def claim(
        self,
        images: dict[str, Path],
        paths_of: Callable[[str], Sequence[Path]],
        *,
        tables: Sequence[Path],
        channel_files: int = 1,
    ) -> dict[str, Path]:
        """The images by the names of their results. A name that another image has here is lengthened."""
        self.refuse_to_replace([*tables, *(path for case in images for path in paths_of(case))])
        sources = in_threads(lambda path: _source(path, channel_files), list(images.values()), "Reading")
        named, owners_file = {}, self.root / ".monai-shapes-sources.json"
        with self._lock():
            owners: dict[str, str] = read_json(owners_file) if owners_file.exists() else {}
            for (case, image), source in zip(images.items(), sources, strict=True):
                for name in _longer_names(case, image):
                    if fold_case(name) not in owners and not any(map(Path.exists, paths_of(name))):
                        owners[fold_case(name)] = source or ""
                    if name not in named and (source is None or owners.get(fold_case(name)) == source):
                        break
                if name != case:
                    logger.warning(
                        "%s has another image's %s, so %s becomes %s.", self.root, case, image, name
                    )
                named[name] = image
            self.refuse_to_replace([path for name in named.keys() - images.keys() for path in paths_of(name)])
            write_json(owners_file, {name: source for name, source in owners.items() if source})
        return named

    def merge_table(
        self,
        path: Path,
        rows: Sequence[Row],
        *,
        replacing: Sequence[Row],
        ascending: Mapping[str, bool] = {},
        columns: Sequence[str] = (),
    ) -> None:
        """`rows` replace those that match a row of `replacing`, whose columns break ties in the order.

        `ascending` names numeric columns, whose blanks come last. `columns` are those of an empty table.
        """
        names = itemgetter(*replacing[0])
        replaced = set(map(names, replacing))
        with self._lock():
            rows = [
                *rows,
                *(row for row in (read_rows(path) if path.exists() else ()) if names(row) not in replaced),
            ]
            rows.sort(
                key=lambda row: ([_rank(row.get(name), up) for name, up in ascending.items()], names(row))
            )
            with self.writing(path) as partial:
                write_rows(rows, partial, columns=columns)

    def _lock(self) -> FileLock:
        return FileLock(self.root / ".monai-shapes.lock")


def _rank(cell: object, ascending: bool) -> float:
    number = math.nan if cell in ("", None) else float(str(cell))
    return math.inf if math.isnan(number) else number if ascending else -number


def _source(image: Path, channel_files: int) -> str | None:
    """What tells this image from any other, wherever it lies. None for one that cannot be read."""
    with suppress(OSError, InputError):
        place = image.resolve() if image.suffix.lower() in DETACHED_HEADERS else None
        return digest(place, [file_digest(path) for path in source_files(image, channel_files)])
    return None


def _longer_names(case: str, image: Path) -> Iterator[str]:
    yield case
    yield (longer := f"{stem(image.parent)}_{case}")
    yield from (f"{longer}_{number}" for number in count(2))
