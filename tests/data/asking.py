"""Answering the data's questions as a user does: by pasting an option into a shell."""

import shlex

import pytest

from monai_shapes.bundle.values import as_meant, parse_text
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.data.opening.questions import Question


def asked(folder):
    """The question that opening and splitting the data raises."""
    with pytest.raises(Question) as raised:
        assign_folds(open_dataset(folder))
    return str(raised.value)


def answered(folder, reading):
    """The data, opened with the first option whose description holds these words."""
    lines = asked(folder).splitlines()[1:]
    pasted = next(option for text, option in zip(lines[::2], lines[1::2], strict=True) if reading in text)
    flag, text = shlex.split(pasted)
    name = flag.removeprefix("--")
    return open_dataset(folder, **{name: as_meant(name, parse_text(name, text))})
