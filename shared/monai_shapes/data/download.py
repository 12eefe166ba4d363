"""Fetching a public data set from its publisher."""

import hashlib
import shutil
import zipfile
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from ..errors import InputError
from ..version import __version__

TIMEOUT = 60  # seconds without an answer
BLOCK = 1 << 20


@dataclass(frozen=True)
class Archive:
    url: str
    sha256: str
    folder: str  # what it unpacks to


@dataclass(frozen=True)
class Source:
    terms: str
    archives: tuple[Archive, ...] = ()


ISIC = "https://isic-challenge-data.s3.amazonaws.com/2018"
SOURCES = {
    "busi": Source(
        "BUSI, breast ultrasound. The publisher asks you to cite Al-Dhabyani et al., Data in Brief 28 (2020) "
        "104863. Its licence is not confirmed: ask the publisher before any use beyond research.",
        (
            Archive(
                "https://scholar.cu.edu.eg/Dataset_BUSI.zip",
                "b2ce09f6063a31a73f628b6a6ee1245187cbaec225e93e563735691d68654de7",
                "Dataset_BUSI_with_GT",
            ),
        ),
    ),
    "kvasir": Source(
        "Kvasir-SEG, polyps. It is for research and education only. Cite Jha et al., MMM 2020.",
        (
            Archive(
                "https://datasets.simula.no/downloads/kvasir-seg.zip",
                "03b30e21d584e04facf49397a2576738fd626815771afbbf788f74a7153478f7",
                "Kvasir-SEG",
            ),
        ),
    ),
    "isic": Source(
        "ISIC 2018 Task 1, skin lesions, 11 GB (twice that while unpacking). Treat it as CC BY-NC: no "
        "commercial use. Cite Codella et al., arXiv:1902.03368, and Tschandl et al., Scientific Data 2018.",
        (
            Archive(
                f"{ISIC}/ISIC2018_Task1_Training_GroundTruth.zip",
                "99f8b2bb3c4d6af483362010715f7e7d5d122d9f6c02cac0e0d15bef77c7604c",
                "ISIC2018_Task1_Training_GroundTruth",
            ),
            Archive(
                f"{ISIC}/ISIC2018_Task1-2_Training_Input.zip",
                "80f98572347a2d7a376227fa9eb2e4f7459d317cb619865b8b9910c81446675f",
                "ISIC2018_Task1-2_Training_Input",
            ),
        ),
    ),
    "jsrt": Source(
        "JSRT's chest radiographs may be used only by those who get them from JSRT, so nothing is fetched.\n"
        "1. Register at http://db.jsrt.or.jp/eng.php and download All247images.zip.\n"
        "2. Download the SCR masks, masks.zip, from https://zenodo.org/records/7056076.\n"
        "3. Unpack both into one folder, and give that folder as dataset_dir."
    ),
}


def download(name: str, folder: str | Path) -> None:
    """Show the terms, then fetch, verify and unpack into `folder`. An interrupted download goes on."""
    source, folder = SOURCES.get(name.lower()), Path(folder).expanduser()
    if source is None:
        raise InputError(f"There is no data set named {name!r}. Choose from {', '.join(SOURCES)}.")
    print(source.terms, flush=True)
    for archive in source.archives:
        target, partial = folder / archive.folder, folder / f".{archive.folder}.zip.partial"
        if target.exists():
            print(f"{target} is already there, and is left as it is.")
            continue
        folder.mkdir(parents=True, exist_ok=True)
        _fetch(archive.url, partial)
        _verify(archive, partial)
        _unpack(partial, target)
        partial.unlink()
        print(f"Verified and unpacked {target}")


def _fetch(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"User-Agent": f"monai-shapes/{__version__}"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with urlopen(Request(url, headers=headers), timeout=TIMEOUT) as response:
            have = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            total = have + response.length if response.length else None
            bar = tqdm(desc=url.rpartition("/")[2], initial=have, total=total, unit="B", unit_scale=True)
            with bar, partial.open("ab" if have else "wb") as file:
                while block := response.read(BLOCK):
                    bar.update(file.write(block))
        if total and partial.stat().st_size < total:
            raise ConnectionError("the connection closed early")
    except (OSError, HTTPException) as error:
        if have and isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is nothing left to fetch
        raise InputError(
            f"{url}: {error}. Run the command again to go on, or unpack it into {partial.parent} yourself."
        ) from error


def _verify(archive: Archive, partial: Path) -> None:
    with partial.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != archive.sha256:
        partial.unlink()
        raise InputError(
            f"{archive.url}: its SHA-256 is {found}, not {archive.sha256}. It was damaged on the way, or the "
            "publisher has changed it. Nothing was unpacked."
        )


def _unpack(zipped: Path, target: Path) -> None:
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        staged = Path(scratch, "content")
        with zipfile.ZipFile(zipped) as archive:
            for member in tqdm(archive.infolist(), desc="Unpacking", delay=1, leave=False):
                archive.extract(member, staged)
        shutil.move(staged / target.name if (staged / target.name).is_dir() else staged, target)
