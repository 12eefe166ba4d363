"""Making a bundle self-contained: the package travels inside it as `scripts/`."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError
from ..files import atomic_folder, atomic_path

PACKAGE_FOLDER = Path(__file__).parents[1]
PACKAGE = __name__.partition(".")[0]  # `scripts`, in a bundle's own copy
PACKAGE_NAME = "monai_shapes"
NOT_SHIPPED = shutil.ignore_patterns("__pycache__", ".*", "bundles")


def shipped(name: str) -> Path:
    """One of the files that an installed package holds, and a checkout keeps at its root."""
    is_checkout = PACKAGE_FOLDER.parent.name == "shared" and not (PACKAGE_FOLDER / "LICENSE").exists()
    return (PACKAGE_FOLDER.parents[1] if is_checkout else PACKAGE_FOLDER) / name


def find_bundle(name: str | Path) -> Path:
    """A bundle's folder, from its path, its run folder's path, or the name of a built-in one."""
    built_in = shipped("bundles")
    for folder in (Path(name), Path(name, "bundle"), built_in / name):
        if (folder / "configs" / "metadata.json").is_file():
            return folder
    names = ", ".join(sorted(path.parents[1].name for path in built_in.glob("*/configs/metadata.json")))
    raise InputError(f"{name} is neither a bundle's folder nor one of {names}.")


@contextmanager
def opened_bundle(name: str | Path) -> Iterator[Path]:
    """As `find_bundle`; a zip is unpacked for the length of the block."""
    if not zipfile.is_zipfile(path := Path(name).expanduser()):
        yield find_bundle(path)
        return
    with TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
        if not (found := sorted(Path(folder).rglob("configs/metadata.json"))):
            raise InputError(f"{name} holds no bundle.")
        yield found[0].parents[1]


def export(bundle: str | Path, destination: Path) -> Path:
    """Write a self-contained copy into a new or empty folder, or into a new `.zip`."""
    source = find_bundle(bundle)
    if destination.is_file() or (destination.is_dir() and any(destination.iterdir())):
        raise InputError(f"{destination} exists already. Name a new or empty folder, or a new .zip.")
    if destination.suffix == ".zip":
        with TemporaryDirectory() as staging, atomic_path(destination) as partial:
            export(source, Path(staging, destination.stem))
            shutil.make_archive(str(partial.with_suffix("")), "zip", staging)
    else:
        with atomic_folder(destination.resolve()) as folder:
            own = source / "scripts"
            copy_without_weights(source, folder, code=own if own.is_dir() else PACKAGE_FOLDER)
            if (source / "models").is_dir():
                shutil.copytree(source / "models", folder / "models", ignore=NOT_SHIPPED, dirs_exist_ok=True)
    return destination


def copy_without_weights(source: Path, folder: Path, *, code: Path = PACKAGE_FOLDER) -> None:
    shutil.copytree(code, folder / "scripts", ignore=NOT_SHIPPED)
    for name in ("LICENSE", "requirements.txt"):
        if not (code / name).exists():
            shutil.copyfile(shipped(name), folder / "scripts" / name)
    for part in ("configs", "docs"):
        if (source / part).is_dir():
            shutil.copytree(source / part, folder / part, ignore=NOT_SHIPPED)
    (folder / "models").mkdir()
    shutil.copyfile(
        next(home / "LICENSE" for home in (source, folder / "scripts") if (home / "LICENSE").exists()),
        folder / "LICENSE",
    )
    for config in (folder / "configs").glob("*.yaml"):
        config.write_text(naming_scripts(config.read_text(encoding="utf-8")), encoding="utf-8")


def naming_scripts(config_text: str) -> str:
    return config_text.replace(PACKAGE_NAME, "scripts")
