"""Which image is labelled next, and what is learned from a label."""

import json
from itertools import islice

import numpy as np
import pytest

from monai_shapes import InputError, open_dataset
from monai_shapes.data.formats.scan import VOLUME, Scan
from monai_shapes.data.plan import Plan
from monai_shapes.label.hidden import hidden_parts
from monai_shapes.label.sampling import uncertainty, varied_order
from monai_shapes.prediction.predictor import Predictor
from tests.data.makers import box, masks_of, picture, save


def test_a_varied_choice_visits_each_unlabelled_kind_and_the_commonest_first():
    kinds = np.repeat([0, 1, 2, 3], [30, 20, 10, 1])
    looks = np.eye(4)[kinds] + np.random.default_rng(0).normal(0, 0.001, (len(kinds), 4))
    assert kinds[list(islice(varied_order(looks, looks[:0]), 3))].tolist() == [0, 1, 2]
    assert kinds[next(varied_order(looks, looks[:1]))] == 1


@pytest.mark.parametrize(("shape", "stack"), [((32, 32), None), ((30, 32, 32), VOLUME)])
def test_uncertainty_is_the_dice_that_a_calibrated_network_would_lose(shape, stack):
    def of_constant(probability):
        def engine(views):
            return np.full((1, len(views), 1, 32, 32), probability, np.float32)

        predictor = Predictor(engine=engine, plan=Plan(grid=(32, 32), channels=1), structures=["lesion"])
        return uncertainty(
            predictor, Scan(picture(shape=(np.prod(shape[:-1]), 32)).reshape(shape), stack=stack)
        )

    assert [of_constant(p) for p in (0, 1, 0.6)] == pytest.approx([0, 0, 1 - 1.2 / 1.6], abs=1e-3)


def test_only_what_may_lie_under_another_structure_is_hidden():
    true = np.zeros((2, 20, 40), bool)
    true[0, 5:15, 2:20] = true[1, 5:15, 15:25] = true[1, 5:15, 30:38] = True
    drawn = np.stack([true[0] & ~true[1], true[1]])
    np.testing.assert_array_equal(hidden_parts(drawn, true * 0.9), [true.all(0), np.zeros((20, 40), bool)])
    assert not hidden_parts(drawn, drawn * 0.9).any()


@pytest.fixture
def studies(tmp_path):
    """As the stock server leaves them: a label, a guess, a guess that was saved as final, and nothing."""
    for index, name in enumerate("abcd"):
        save(tmp_path / f"{name}.png", picture(index))
    for name in ("final/a", "original/a", "original/b", "final/c"):
        save(tmp_path / "labels" / f"{name}.png", box(1) if name == "final/a" else box(1)[::-1])
    infos = {"a": {"label_info": [{"name": "Left lung", "idx": 1}]}, "c": {"model": "unet", "params": {}}}
    objects = {name: {"labels": {"final": {"info": info}}} for name, info in infos.items()}
    (tmp_path / "datastore_v2.json").write_text(json.dumps({"objects": objects}))
    return tmp_path


def test_of_the_studies_only_submitted_labels_are_data(studies):
    data = open_dataset(studies)
    assert [case.name for case in data.cases] == ["a"]
    np.testing.assert_array_equal(masks_of(data)["left_lung"], box(1))


def test_guesses_alone_are_no_data(studies):
    (studies / "labels/final/a.png").unlink()
    with pytest.raises(InputError, match="no label has been submitted"):
        open_dataset(studies)
