"""A folder of results by case, which many commands may fill, and where no case replaces another."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd
from filelock import FileLock

from ..data.formats.reading import source_files
from ..data.inspection import DETACHED_HEADERS
from ..data.layouts.names import fold_case, stem
from ..data.store import digest, in_threads
from ..errors import InputError
from ..files import read_json, write_json
from ..outputs import OutputFolder, file_digest
from ..tables import read_table, write_table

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
        self, path: Path, rows: pd.DataFrame, *, replacing: pd.DataFrame, ascending: Mapping[str, bool] = {}
    ) -> None:
        """`rows` replace those that match a row of `replacing`, whose columns break ties in the order."""
        keys = list(replacing)
        with self._lock():
            if path.exists():
                old = read_table(path)
                kept = old[~pd.MultiIndex.from_frame(old[keys]).isin(pd.MultiIndex.from_frame(replacing))]
                rows = pd.concat([part for part in (rows, kept) if len(part)] or [rows])
            order = {**ascending, **dict.fromkeys(keys, True)}
            with self.writing(path) as partial:
                write_table(rows.sort_values(list(order), ascending=list(order.values())), partial)

    def _lock(self) -> FileLock:
        return FileLock(self.root / ".monai-shapes.lock")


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
