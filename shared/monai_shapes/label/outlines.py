"""Label maps as polygons and back, for QuPath and CVAT."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from ..data.masks.labels import structure_name
from ..errors import InputError


def outlines_of(labels: np.ndarray, values: Mapping[str, int]) -> list[dict[str, Any]]:
    """MONAI Label's `elements`: each structure's outer contours, as x and y."""
    elements = []
    for name, value in values.items():
        contours, _ = cv2.findContours(
            (labels == value).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        elements.append(
            {"label": name, "contours": [each[:, 0].tolist() for each in contours if len(each) > 2]}
        )
    return elements


def read_outlines(path: Path, shape: tuple[int, ...]) -> tuple[np.ndarray, dict[int, str]]:
    """The label map of an ASAP XML file, with smaller polygons on top, and the names of its values."""
    try:
        polygons = [
            (
                structure_name(annotation.attrib["PartOfGroup"]),
                np.array([[float(at.attrib[axis]) for axis in "XY"] for at in annotation.iter("Coordinate")]),
            )
            for annotation in ElementTree.parse(path).iter("Annotation")
            if not annotation.get("Type", "").startswith(("Point", "Dot"))
        ]
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"The label is not an ASAP XML file of polygons: {error}") from error
    corners = [(name, points.round().astype(np.int32)) for name, points in polygons if len(points) > 2]
    names, labels = list(dict.fromkeys(name for name, _ in corners)), np.zeros(shape, np.uint8)
    for name, points in sorted(corners, key=lambda polygon: -cv2.contourArea(polygon[1])):
        cv2.fillPoly(labels, [points], (names.index(name) + 1,))
    return labels, dict(enumerate(names, 1))
