"""Pairing another tool's masks with a data set's cases."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...data.cases import Case, LabelledData, MaskFile
from ...data.formats.reading import channel_paths
from ...data.layouts.names import TEST, part_of, relative, stem
from ...data.masks.alignment import mask_orientation
from ...data.masks.labels import BACKGROUND, IGNORE, Declared, parse_labels, structure_name
from ...data.masks.outlines import OUTLINE
from ...data.masks.rules import UNNAMED, LabelMap, Meaning
from ...data.opening.questions import Question, option, question, some
from ...data.pairing.matching import match_masks, several_masks
from ...errors import InputError
from .files import inspect_masks, mask_paths, meaning_of, refuse

Found = dict[str, dict[str, list[Path]]]  # by structure, or UNNAMED for files of them all; then by case


@dataclass(frozen=True)
class OtherMasks:
    """The masks under `root` whose relative paths hold the text `chosen`, with these `labels` if given."""

    root: Path
    chosen: str | None = None
    labels: Mapping[str, Any] | None = None

    def find(self, data: LabelledData) -> tuple[Found, Found]:
        """Those of the data's cases, and those of its test part."""
        cases = [*data.cases, *(data.test.cases if data.test else ())]
        images = {path.resolve() for case in cases for path in channel_paths(case.image, data.channel_files)}
        truth = {mask.path.resolve() for case in cases for mask in case.masks}
        paths = [
            path
            for path in mask_paths(self.root)
            if (self.chosen or "") in relative(path, self.root) and path.resolve() not in images
        ]
        # A second observer's masks may lie among the first's, which must then never stand in for them.
        paths = [path for path in paths if path.resolve() not in truth] or paths
        if not data.test:
            return self._pair(paths, data), {}
        tested = dict.fromkeys(path for path in paths if part_of(self._folders(path)) == TEST)
        found = (
            self._pair([p for p in paths if p not in tested], data),
            self._pair([*tested] or paths, data.test),
        )
        if both := set(files_of(found[0])) & set(files_of(found[1])):
            raise InputError(
                f"{min(both)}: its name fits a case of the test part and another. Put the test part's masks "
                "in a folder named test."
            )
        return found

    def as_data(self, found: Found, data: LabelledData, wanted: Collection[str]) -> LabelledData:
        """The data with these masks in place of its own, for the `wanted` cases. A missing mask is empty."""
        labels = parse_labels(self.labels) if self.labels else None
        meanings, masks, problems = {}, defaultdict(list), []
        for column, by_case in found.items():
            own = {
                case: by_case[case.name]
                for case in data.cases
                if case.name in wanted and case.name in by_case
            }
            files = inspect_masks([path for paths in own.values() for path in paths], column, labels)
            meanings[column] = _meaning(list(files.values()), column, labels, data)
            for case, paths in own.items():
                problems += [f"{text}, by `--predicted_masks`" for text in several_masks(case.image, paths)]
                for path in paths:
                    try:
                        masks[case.name].append(_laid_on(case, files[path]))
                    except InputError as error:
                        problems.append(f"{path}: {error}")
        refuse(problems, f"{self.root} does not fit the data:")
        forms = [file.facts.form for files in masks.values() for file in files]
        return replace(
            data,
            cases=[replace(case, masks=tuple(masks[case.name])) for case in data.cases],
            meanings=meanings,
            filled=data.filled if 2 * forms.count(OUTLINE) > len(forms) else (),
        )

    def _pair(self, paths: list[Path], data: LabelledData) -> Found:
        """Where images share a name, their folders are in the cases' names. So the masks' are tried too."""
        names = {case.image: case.name for case in data.cases}
        images = {image: ((), name.removesuffix("_0000")) for image, name in names.items()}
        tries = [
            match_masks(
                images, {p: ((), "_".join([*self._folders(p)[::-1][:n][::-1], stem(p)])) for p in paths}
            )
            for n in range(1 + max((len(self._folders(path)) for path in paths), default=0))
        ]
        matches = max(tries, key=lambda own: len({m.images[0] for m in own.values() if len(m.images) == 1}))
        found: Found = {}
        for path, (owners, ending) in matches.items():
            if len(owners) == 1:
                words = map(structure_name, [ending, *self._folders(path)[::-1]])
                column = next((word for word in words if word in data.structures), UNNAMED)
                column = column if len(data.structures) > 1 else UNNAMED
                found.setdefault(column, {}).setdefault(names[owners[0]], []).append(path)
        if len(found) > 1:
            found.pop(UNNAMED, None)  # They are of structures that the data lacks.
        return found

    def _folders(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self.root).parts[:-1]


def files_of(found: Found) -> list[Path]:
    return [path for by_case in found.values() for paths in by_case.values() for path in paths]


def missing_masks(found: Found, structures: list[str], cases: Collection[str]) -> list[str]:
    if UNNAMED in found:
        return [case for case in cases if case not in found[UNNAMED]]
    return [f"{name}/{case}" for name in structures for case in cases if case not in found.get(name, ())]


def _laid_on(case: Case, file: MaskFile) -> MaskFile:
    is_blank = len(file.facts.values) == 1
    return replace(file, orientation=mask_orientation(case.facts, file.facts, drawn_as_stored=is_blank))


def _meaning(files: list[MaskFile], column: str, labels: Declared | None, data: LabelledData) -> Meaning:
    """The user's labels; else the data's own, if the values keep to them; else the evidence."""
    if unknown := set(labels or ()) - {*data.structures, BACKGROUND}:
        raise InputError(
            f"`predicted_labels` names {some(unknown)}; the data has {', '.join(data.structures)}."
        )
    values, is_alone = {value for file in files for value in file.facts.values}, len(data.structures) == 1
    if not (labels or column) and isinstance(own := data.meanings.get(UNNAMED), LabelMap):
        known = LabelMap({name: held for name, held in own.labels.items() if name != IGNORE})
        marks = any(values.intersection(known.labels[name]) for name in known.structures)
        if values.issubset(known.known) and (marks or not is_alone):
            return known
    if not (labels or column or is_alone):
        numbered = {name: value for value, name in enumerate(data.structures, 1)}
        raise question(
            f"{files[0].path}: which structure is each of the values {some(sorted(values), 8)}?",
            {option("predicted_labels", numbered): "They count the structures in this order"},
        )
    try:
        return meaning_of(files, column or (data.structures[0] if is_alone else UNNAMED), labels)
    except Question as doubt:
        raise Question(str(doubt).replace("--labels ", "--predicted_labels ")) from None
