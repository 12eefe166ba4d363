"""Mask files without their images, read by the rules that training follows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...data.cases import Case, LabelledData, MaskFile
from ...data.dataset import open_dataset
from ...data.formats.scan import Scan
from ...data.formats.slicing import Frames
from ...data.layouts.names import case_names, stem, without_role
from ...data.layouts.recognition import list_dataset
from ...data.layouts.walking import images_in
from ...data.masks.facts import mask_inspector
from ...data.masks.labels import BACKGROUND, IGNORE, Declared, parse_labels, structure_name
from ...data.masks.meaning import decide_meaning
from ...data.masks.palettes import read_by_index
from ...data.masks.rules import DEFAULT_STRUCTURE, UNNAMED, Meaning, Threshold
from ...data.masks.values import MAX_CLASSES, read_values
from ...data.store import in_threads
from ...errors import InputError

MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Masks:
    by_structure: dict[str, np.ndarray]
    scan: Scan  # it gives their spacing, and the kind of a stack
    axes: str | None
    frames: Frames | None


@dataclass(frozen=True)
class MaskSource:
    """One case's masks, which are read when they are needed."""

    case: str
    path: Path
    read: Callable[[], Masks]


def find_masks(path: Path, skips: Callable[[Path], bool], **answers: Any) -> list[MaskSource]:
    """Those of one file, a folder of masks, a run, or a labelled data set, which takes all the `answers`."""
    if _is_labelled_data(path := masks_home(path)):
        data = open_dataset(path, **answers)
        return [
            MaskSource(f"{prefix}{case.name}", case.image, partial(_named, part, case))
            for prefix, part in (("", data), ("test/", data.test))
            if part
            for case in part.cases
        ]
    if not (paths := [file for file in mask_paths(path) if not skips(file)]):
        raise InputError(f"{path}: it holds no mask in a supported format")
    labels, sources = parse_labels(answers["labels"]) if answers.get("labels") else None, []
    for structure, own in _by_structure(paths, path).items():
        files = inspect_masks(own, structure, labels)
        meaning = meaning_of(files.values(), structure, labels)
        sources += [
            MaskSource(name, file.path, partial(_select, file, meaning))
            for name, file in zip(case_names(own), files.values(), strict=True)
        ]
    return sources


def masks_home(path: Path) -> Path:
    if not (path := path.expanduser().absolute()).exists():
        raise InputError(f"{path}: there is no such file or folder")
    return path / "predictions" if (path / "run.json").is_file() else path


def mask_paths(path: Path) -> list[Path]:
    return images_in(path) if path.is_dir() else [path]


def inspect_masks(paths: Iterable[Path], column: str, labels: Declared | None) -> dict[Path, MaskFile]:
    """Every file that is no mask is named in one InputError."""

    def inspect(path: Path, indexed: bool = False) -> MaskFile | str:
        try:
            return MaskFile(path, column, mask_inspector(indexed=indexed).facts(path), indexed=indexed)
        except InputError as error:
            return str(error)

    found = list(in_threads(inspect, list(paths), "Checking masks"))
    refuse([problem for problem in found if isinstance(problem, str)], "These masks cannot be read:")
    files = {file.path: file for file in found if isinstance(file, MaskFile)}
    for path in read_by_index({path: file.facts for path, file in files.items()}, labels):
        files[path] = MaskFile(path, column, mask_inspector(indexed=True).facts(path), indexed=True)
    return files


def meaning_of(files: Iterable[MaskFile], structure: str, labels: Declared | None) -> Meaning:
    """Unlike a data set's, these masks may all be empty."""
    facts = {file.path: file.facts for file in files}
    if structure and labels:
        labels = {k: v for k, v in labels.items() if k in (structure, BACKGROUND, IGNORE)}
        labels = labels if structure in labels else None
    if not labels and all(each.values == [0] for each in facts.values()):
        return Threshold(structure or DEFAULT_STRUCTURE, 0)
    return decide_meaning(facts, structure, labels)


def read_mask(path: Path) -> np.ndarray:
    """A file of one structure."""
    files = inspect_masks([path], DEFAULT_STRUCTURE, None)
    return _select(files[path], meaning_of(files.values(), DEFAULT_STRUCTURE, None)).by_structure[
        DEFAULT_STRUCTURE
    ]


def refuse(problems: list[str], heading: str) -> None:
    if problems:
        more = [f"and {len(problems) - MOST_PROBLEMS} more"] * (len(problems) > MOST_PROBLEMS)
        raise InputError("\n  ".join([heading, *problems[:MOST_PROBLEMS], *more]))


def _is_labelled_data(path: Path) -> bool:
    """Two folders of masks with the same names would pass for a data set too, but for their pixels."""
    try:
        image = list_dataset(path).entries[0].image
    except (InputError, IndexError):
        return False
    try:
        facts = mask_inspector(indexed=False).facts(image)
    except InputError:
        return True
    return len(facts.values) > MAX_CLASSES


def _by_structure(paths: list[Path], root: Path) -> dict[str, list[Path]]:
    """A few folders that hold the same cases are structures, as inference writes them."""
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    cases = {frozenset(map(stem, own)) for own in folders.values()}
    names = [structure_name(folder.name) for folder in folders if without_role(folder.name)]
    is_ours = (root / ".monai-shapes-sources.json").exists() or (root.parent / "run.json").exists()
    are_alike = len(cases) == 1 and 1 < len(folders) <= len(paths) / len(folders)
    if (is_ours or are_alike) and {f.parent for f in folders} == {root} and len(set(names)) == len(folders):
        return dict(zip(names, folders.values(), strict=True))
    return {UNNAMED: paths}


def _select(file: MaskFile, meaning: Meaning) -> Masks:
    values, _, scan = read_values(file.path, indexed=file.indexed)
    masks = dict(zip(meaning.structures, meaning.select(values, file.facts), strict=True))
    return Masks(masks, scan, scan.axes, Frames.of_loop(scan.stack, scan.shape))


def _named(data: LabelledData, case: Case) -> Masks:
    masks = dict(zip(data.structures, data.read_masks(case), strict=True))
    scan = Scan(np.empty(0), case.spacing, source=str(case.image), stack=case.facts.stack)
    return Masks(masks, scan, case.facts.axes, case.frames)
