"""One image's rows of measurements.csv and objects.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.formats.slicing import AXIAL, Frames, Slicing
from ..geometry.measurements import (
    MEASUREMENTS,
    VOLUMES,
    Measurements,
    measure_objects,
    measure_solids,
    whole_mask,
    whole_volume,
)

Row = dict[str, Any]
OBJECT_COLUMNS = ("structure", "object", "unit", *MEASUREMENTS, "x", "y")


class Sizes:
    """The measurements of masks, by structure: in mm if there is a `spacing`, and else in pixels.

    A stack is measured as a volume with these anatomical `axes`, or else on each of its `frames`.
    """

    def __init__(
        self,
        masks: Mapping[str, np.ndarray],
        spacing: Sequence[float] | None,
        *,
        axes: str | None = None,
        frames: Frames | None = None,
    ) -> None:
        self.unit = "mm" if spacing else "px"
        self.parts: list[
            tuple[Row, Measurements, list[Measurements]]
        ] = []  # its names, its whole, its objects
        for structure, mask in masks.items():
            if frames:
                for index, frame in zip(frames.indices, frames.of(mask), strict=True):
                    objects = measure_objects(frame, frames.spacing(spacing))
                    self.parts.append(
                        ({"structure": structure, "frame": index}, whole_mask(objects), objects)
                    )
            elif mask.ndim == 3:
                objects = measure_solids(mask, spacing, measured_axis(mask.shape, spacing, axes))
                whole = whole_volume(objects, in_mm=bool(spacing))
                self.parts.append(({"structure": structure}, whole, objects))
            else:
                objects = measure_objects(mask, spacing)
                self.parts.append(({"structure": structure}, whole_mask(objects), objects))

    def rows(self, **identity: Any) -> list[Row]:
        return [identity | names | {"unit": self.unit} | whole for names, whole, _ in self.parts]

    def object_rows(self, **identity: Any) -> list[Row]:
        """A structure's objects are numbered from 1, the largest first."""
        return [
            identity | names | {"object": number, "unit": self.unit} | measured
            for names, _, objects in self.parts
            for number, measured in enumerate(objects, 1)
        ]

    def rows_beside(self, truth: "Sizes", **identity: Any) -> list[Row]:
        return [
            row | {f"true_{name}": true[name] for name in (*MEASUREMENTS, *VOLUMES) if name in true}
            for row, true in zip(self.rows(**identity), truth.rows(), strict=True)
        ]


def measured_axis(shape: Sequence[int], spacing: Sequence[float] | None, axes: str | None) -> int:
    """Thick slices are measured as they were acquired and others in the axial plane, whatever the model."""
    return Slicing.of(shape, spacing, axes, AXIAL).axis or 0


def object_table(rows: list[Row], *identity: str) -> pd.DataFrame:
    """It has columns even where nothing was found."""
    return pd.DataFrame(rows, columns=None if rows else [*identity, *OBJECT_COLUMNS])
