"""Writing files so that a kill or a full disk leaves the last good state."""

import json
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, path: Path) -> None:
    """Windows refuses for as long as somebody reads the old file."""
    for pause in (0.01, 0.1, 1):
        with suppress(PermissionError):
            source.replace(path)
            return
        time.sleep(pause)
    source.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any, *, ascii: bool = False) -> None:
    """`ascii` is for files that MONAI reads, which it does in the system's encoding."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=ascii, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as staging:
        (new := Path(staging, "new")).mkdir()
        yield new
        if path.exists():
            path.rename(Path(staging, "old"))
        new.rename(path)


def remove_leftovers(folder: Path) -> None:
    """Delete what a killed process left half written. Nobody else may be writing in the folder."""
    for path in folder.glob(".partial-*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
