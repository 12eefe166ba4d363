"""The user's private cache folder, and work spread over threads."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import cv2
from filelock import FileLock
from platformdirs import user_cache_dir
from tqdm import tqdm

from ..errors import InputError
from ..files import read_json, write_json

# Raise it whenever a cached result would come out differently.
CACHE_FORMAT = 4
EVICTABLE = re.compile(r"[0-9a-f]{32}(?!\.lock)")  # whatever is named by a digest can be made again
MAX_THREADS = 8
DEFAULT_LIMIT_GB = 20

Item = TypeVar("Item")
Result = TypeVar("Result")


def cache_folder(*parts: str) -> Path:
    """A folder in the cache, which only this user can enter."""
    home = Path(os.environ.get("MONAI_SHAPES_CACHE") or user_cache_dir("monai-shapes")).expanduser()
    private = home / f"v{CACHE_FORMAT}"
    folder = private.joinpath(*parts)
    try:
        for level in (home, private, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        private.chmod(0o700)
    except OSError as error:
        raise InputError(f"{home}: {error.strerror}. Name another folder in MONAI_SHAPES_CACHE.") from error
    return folder


def make_room(needed: int) -> None:
    """Keep the cache within its limit, by removing the files that were used longest ago, of any release."""
    try:
        limit = 1e9 * float(os.environ.get("MONAI_SHAPES_CACHE_GB") or DEFAULT_LIMIT_GB)
    except ValueError as error:
        raise InputError("MONAI_SHAPES_CACHE_GB must be a number of gigabytes.") from error
    files = []
    for version in range(1, CACHE_FORMAT + 1):
        for folder, _, names in os.walk(cache_folder().with_name(f"v{version}")):
            for path in (Path(folder, name) for name in names if EVICTABLE.match(name)):
                with suppress(OSError):
                    status = path.stat()
                    files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    excess = needed + sum(size for _, size, _ in files) - limit
    for _, size, path in sorted(files):
        if excess <= 0:
            return
        with suppress(OSError):
            path.unlink()
            excess -= size


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def remembered(topic: str, key: str, compute: Callable[[], Any]) -> Any:
    """The JSON result of `compute`, worked out once for each key, however many processes ask."""
    path = cache_folder(topic) / f"{key}.json"
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, ValueError):
            return read_json(path)
        write_json(path, compute())
        return read_json(path)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return min(core_count(), MAX_THREADS)


def compute_threads() -> int:
    """For networks: every core, unless OMP_NUM_THREADS limits PyTorch to fewer."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(core_count(), int(limit) or 1) if limit.isdecimal() else core_count()


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], title: str, *, chunk: int = 512
) -> Iterator[Result]:
    """`map` on the cores at hand, a chunk at a time, with a progress bar on a terminal."""
    with (
        _serial_opencv(),
        ThreadPoolExecutor(thread_count()) as pool,
        tqdm(total=len(items), desc=title, delay=1, leave=False, disable=None) as bar,
    ):
        for start in range(0, len(items), chunk):
            for result in pool.map(work, items[start : start + chunk]):
                bar.update()
                yield result


@contextmanager
def _serial_opencv() -> Iterator[None]:
    """OpenCV's own threads would only compete with ours."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
