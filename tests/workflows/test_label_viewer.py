"""A real client: MONAI Label's OHIF viewer in Chromium, with the studies in Orthanc."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from monai_shapes import open_dataset
from tests.commands import REPOSITORY, shell
from tests.labelling import ct_phantom, dice
from tests.viewer import is_lesion

pytestmark = pytest.mark.slow
AXIAL, SAGITTAL, CORONAL = range(3)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    if not (shutil.which("chromium") and Path("/usr/sbin/Orthanc").exists()):
        pytest.skip("it needs the programs that .ci/run installs")
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(REPOSITORY)]))
    shell(
        [*isolated, sys.executable, "-m", "tests.viewer"],
        home := tmp_path_factory.mktemp("viewer"),
        PYTHONPATH=path,
    )
    return home


@pytest.mark.parametrize(
    ("moment", "plane"),
    [("prompted", AXIAL), ("segmented", AXIAL), ("segmented", SAGITTAL), ("segmented", CORONAL)],
)
def test_the_mask_is_drawn_on_the_lesion(home, moment, plane):
    before, after = (
        np.array(Image.open(home / f"{name}-{plane}.png"))[..., :3] for name in ("before", moment)
    )
    assert not (np.ptp(before, axis=-1) > 20).any()
    assert dice(np.ptp(after, axis=-1) > 20, is_lesion(before)) > 0.75


def test_the_viewer_asks_no_other_site_and_the_unlabelled_series_comes_next(home):
    found = json.loads((home / "found.json").read_text())
    assert {url.split("/")[2] for url in found["asked"] if url.startswith("http")} == {
        found["url"].split("/")[2]
    }
    assert found["next"] == found["series"][-1]


def test_a_submitted_label_reaches_the_archive_and_can_be_trained_on(home):
    segmentation, truth = pydicom.dcmread(home / "label.dcm"), ct_phantom(0)[1]
    assert [segment.SegmentLabel for segment in segmentation.SegmentSequence] == ["lesion"]
    stored = np.zeros_like(truth)
    for frame, pixels in zip(
        segmentation.PerFrameFunctionalGroupsSequence, segmentation.pixel_array, strict=True
    ):
        stored[round((frame.PlanePositionSequence[0].ImagePositionPatient[2] - 100) / 3)] = pixels
    np.testing.assert_array_equal(stored, truth)

    (studies,) = home.glob("label/monai-label-app/archives/*")
    data = open_dataset(studies)
    assert (len(data.cases), data.structures) == (2, ["lesion"])
    assert any(np.array_equal(data.read_masks(case)[0], truth) for case in data.cases)
