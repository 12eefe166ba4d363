"""A folder of results in which only the product's own, unchanged files are ever replaced."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .files import atomic_path


class OutputFolder:
    """Keeps a hidden list of the digests of what it has written. A mask that a user has edited is theirs."""

    def __init__(self, root: Path) -> None:
        if root.is_file():
            raise InputError(f"{root} is a file. Name a folder for the results.")
        self.root = root
        self.ledger = root / ".monai-shapes-wrote"
        self.digests = self._recorded()

    def holds(self, path: Path) -> bool:
        """Whether this is one of the product's own files here, unchanged."""
        is_here = path.is_file() and path.resolve().is_relative_to(self.root.resolve())
        return is_here and file_digest(path) in self.digests

    def refuse_to_replace(self, paths: Iterable[Path]) -> None:
        found = {path: file_digest(path) for path in paths if path.exists()}
        if not self.digests.issuperset(found.values()):
            self.digests |= self._recorded()  # Another process may be writing here too.
        if foreign := [path for path, digest in found.items() if digest not in self.digests]:
            others = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
            raise InputError(
                f"{foreign[0]}{others} would be replaced, but monai-shapes did not write it, or it has been "
                "edited since. Choose another output folder."
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path that becomes `path`."""
        self.refuse_to_replace([path])
        with atomic_path(path) as partial:
            yield partial
            self.digests.add(digest := file_digest(partial))
            with self.ledger.open("a") as ledger:
                ledger.write(f"\n{digest}")

    def _recorded(self) -> set[str]:
        return set(self.ledger.read_text().split()) if self.ledger.is_file() else set()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
