"""Each client's way of writing a prompt."""

import numpy as np
import pytest

from monai_shapes import InputError
from monai_shapes.data.formats.scan import ORIENTATIONS, upright
from monai_shapes.label.prompts.prompt import Prompt

PICTURE, VOLUME = (1, 50, 100), (20, 50, 100)


def test_slicers_and_cvats_boxes_cover_the_same_pixels():
    for roi in ([10, 5, 29, 14], [29, 10, 14, 5, -3, 3]):
        np.testing.assert_allclose(Prompt.of_request({"roi": roi}, PICTURE).box, [[0.1, 0.1], [0.3, 0.3]])


@pytest.mark.parametrize(
    ("request_", "index", "inside"),
    [
        ({"roi": [9, 1, 9, 1, 8, 4], "slice": 7}, 6, []),  # That is 3D Slicer's offset in mm.
        ({"roi": [9, 1, 9, 1, 8, 4], "foreground": [], "background": [[2, 2, 5]]}, 5, [False]),
        (
            {"foreground": [[1, 1, 3], [2, 2, 0], [1, 1, 9]], "background": [[3, 3, 0]], "slice": 0},
            0,
            [True, False],
        ),
        ({"foreground": [[1, 1, 3], [2, 2, 4]], "background": [[3, 3, 3]]}, 4, [True]),
    ],
)
def test_a_prompt_lies_on_one_slice(request_, index, inside):
    prompt = Prompt.of_request(request_, VOLUME)
    assert (prompt.slice, prompt.inside) == (index, inside)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_click_stays_on_its_pixel_when_the_picture_is_turned_upright(orientation):
    stored = np.zeros(PICTURE[1:], bool)
    stored[7, 21] = True
    turned = upright(stored, orientation)
    ((x, y),) = Prompt.of_request({"foreground": [[21, 7]]}, PICTURE).upright(orientation).points
    assert turned[int(y * turned.shape[0]), int(x * turned.shape[1])]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"background": [[1, 1, 1]]}, "needs a box"),
        ({"foreground": [[1, 1]]}, "column, row, slice"),
        ({"foreground": [[1, 50, 1]]}, "outside the image"),
        ({"foreground": [[1, 1, 1], [2]]}, "pixel coordinates"),
        ({"roi": [1, 1, 9, 9]}, "for a 2D image"),
        ({"roi": [1, 9, 1, 9, 20, 21]}, "outside the image"),
    ],
)
def test_a_bad_prompt_is_told_its_cause(request_, cause):
    with pytest.raises(InputError, match=cause):
        Prompt.of_request(request_, VOLUME)
