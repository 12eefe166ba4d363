"""Replacing a run's `bundle/` without losing anything that the user has put in it or changed."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..files import atomic_folder, read_json, write_json
from ..outputs import file_digest

logger = logging.getLogger(__name__)


@contextmanager
def replacing_bundle(bundle: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `bundle`, and then also holds the files that the user had added.

    An old bundle that is not just as it was written is kept whole, beside the new one.
    """
    manifest = bundle.with_name(".bundle-files.json")
    written = read_json(manifest) if manifest.exists() else {}
    with atomic_folder(bundle) as new:
        yield new
        ours, old = _digests(new), _digests(bundle)
        changed = [name for name, digest in old.items() if written.get(name) != digest]
        for name in changed:
            # Format 1 kept no manifest, so its code cannot be told from the user's.
            if not (new / name).exists() and (written or not name.startswith("scripts/")):
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(bundle / name, new / name, follow_symlinks=False)
        if any(_digest(new / name) != old[name] for name in changed):
            kept = next(
                path for n in count(1) if not (path := bundle.with_name(f"bundle_before_{n}")).exists()
            )
            bundle.rename(kept)
            logger.warning("%s may hold your own changes, so it is kept as %s.", bundle, kept.name)
        write_json(manifest, ours)


def _digests(folder: Path) -> dict[str, str]:
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts[len(folder.parts) :])
    return {
        path.relative_to(folder).as_posix(): _digest(path)
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def _digest(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else file_digest(path) if path.is_file() else ""
