"""`monai-shapes measure`: the sizes of any masks, the distances between their shapes, and the odd ones."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ..bundle.options import MeasureOptions, check_values
from ..data.store import in_threads
from ..errors import InputError
from ..geometry.measurements import largest_section
from ..geometry.pieces import solid_piece
from ..metrics.oddness import MOST_COMPARED, oddness_and_distances, shape_outline
from ..metrics.regions import count_pieces_and_holes
from ..metrics.sizes import Row, Sizes, measured_axis, object_table
from ..outputs import OutputFolder
from ..prediction.external.files import Masks, MaskSource, find_masks
from ..prediction.spacing import SpacingOf, given_spacing, with_given_spacing
from ..reports.charts import chart_style
from ..reports.signature_plot import SHAPES_IN_A_ROW, plot_shapes
from ..reports.text import number, terminal_table
from ..tables import write_table

FILES = ("measurements.csv", "objects.csv", "shapes.csv", "distances.csv", "shapes.png")
STRUCTURES_DRAWN = 8


@dataclass(frozen=True)
class _Measured:
    source: MaskSource
    sizes: Sizes
    outlines: dict[str, Tensor | None]
    topology: list[Row]


def measure(masks_dir: str | Path, **given: Any) -> None:
    """Takes the `MeasureOptions`."""
    check_values(MeasureOptions, given)
    options = MeasureOptions(**given)
    output = OutputFolder(options.output_dir or Path("measurements"))
    spacing_of = given_spacing(options.spacing)
    if (output.root / "run.json").exists() or (output.root / "review.csv").exists():
        raise InputError(
            f"{output.root} has measurements of its own, which must stay. Choose another folder."
        )
    *tables, picture = paths = [output.root / name for name in FILES]
    output.refuse_to_replace(paths)
    answers = options.model_dump(include={"labels", "masks", "fill_outlines", "empty_slices", "first_frame"})
    sources = find_masks(
        Path(masks_dir), lambda path: path.name == picture.name and output.holds(path), **answers
    )
    measured = list(in_threads(lambda source: _measure(source, spacing_of), sources, "Measuring"))

    sizes = pd.DataFrame([row for each in measured for row in each.sizes.rows(case=each.source.case)])
    objects = [row for each in measured for row in each.sizes.object_rows(case=each.source.case)]
    shapes, distances = _compare(measured)
    contents = sizes, object_table(objects, "case"), shapes, distances
    for path, table in zip(tables, contents, strict=True):
        if table is None:
            path.unlink(missing_ok=True)
            print(f"With more than {MOST_COMPARED} shapes of a structure, there is no {path.name}.")
        else:
            with output.writing(path) as partial:
                write_table(table, partial)
    with output.writing(picture) as partial, chart_style():
        plot_shapes(_examples(shapes, sources)).savefig(partial, dpi=120)
    oddest = [[row.case, row.structure, number(row.oddness)] for row in shapes.dropna().head(5).itertuples()]
    print(terminal_table([["Oddest", "Structure", "Oddness"], *oddest], text_columns=2), end="\n\n")
    print(f"Measured {len(sizes)} masks, {(sizes['unit'] == 'mm').sum()} of them in mm. See {output.root}")


def _measure(source: MaskSource, spacing_of: SpacingOf) -> _Measured:
    masks, topology = source.read(), []
    for structure, mask in masks.by_structure.items():
        counted = masks.frames.of(mask) if masks.frames else mask
        pieces, holes = count_pieces_and_holes(counted, by_frame=bool(masks.frames))
        topology.append({"case": source.case, "structure": structure, "pieces": pieces, "holes": holes})
    outlines = {structure: shape_outline(section) for structure, section in _sections(masks).items()}
    spacing = with_given_spacing(masks.scan, spacing_of, source.path).spacing
    sizes = Sizes(masks.by_structure, spacing, axes=masks.axes, frames=masks.frames)
    return _Measured(source, sizes, outlines, topology)


def _sections(masks: Masks) -> dict[str, np.ndarray]:
    """The shapes that are compared: of a stack, each structure's largest cross-section."""
    if not masks.scan.stack:
        return masks.by_structure
    return {
        structure: largest_section(
            mask,
            masks.frames.axis if masks.frames else measured_axis(mask.shape, masks.scan.spacing, masks.axes),
        )
        for structure, mask in masks.by_structure.items()
    }


def _compare(measured: list[_Measured]) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """shapes.csv and distances.csv. A mask is only compared with those of its own structure."""
    outlines: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for each in measured:
        for structure, outline in each.outlines.items():
            if outline is not None:
                outlines[structure][each.source.case] = outline
    oddness: dict[tuple[str, str], float] = {}
    pairs = []
    for structure, own in outlines.items():
        values, distances = oddness_and_distances(list(own.values()))
        oddness |= {(case, structure): value for case, value in zip(own, values, strict=True)}
        if distances is not None:
            cases, (first, second) = np.array(list(own), object), np.triu_indices(len(own), 1)
            names = {"case": cases[first], "other_case": cases[second], "structure": structure}
            pairs.append(pd.DataFrame(names | {"distance": distances[first, second].round(5)}))
    rows = [row for each in measured for row in each.topology]
    shapes = pd.DataFrame(
        [row | {"oddness": oddness.get((row["case"], row["structure"]), np.nan)} for row in rows]
    )
    shapes = shapes.sort_values("oddness", ascending=False, kind="stable")
    if len(pairs) < len(outlines):
        return shapes, None
    return shapes, pd.concat(pairs or [pd.DataFrame(columns=["case", "other_case", "structure", "distance"])])


def _examples(shapes: pd.DataFrame, sources: list[MaskSource]) -> dict[str, dict[str, np.ndarray]]:
    """By a row's title, then by caption."""
    by_case = defaultdict(list)
    for source in sources:
        by_case[source.case].append(source)
    examples = {}
    for structure, rows in list(shapes.dropna().groupby("structure"))[:STRUCTURES_DRAWN]:
        count = min(SHAPES_IN_A_ROW, len(rows) // 2)
        for title, chosen in (("Most typical", rows[::-1].head(count)), ("Oddest", rows.head(count))):
            examples[f"{title}: {structure}"] = {
                f"{row.case}\n{number(row.oddness)}": solid_piece(masks[structure])
                for row in chosen.itertuples()
                for source in by_case[row.case]
                if structure in (masks := _sections(source.read()))
            }
    return examples
