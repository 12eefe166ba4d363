"""From a folder without masks to a scored bundle, against the real server and the real SAM 2.1."""

import json
import os
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
import psutil
import pytest
import requests
from PIL import Image

from monai_shapes import load, open_dataset, write_phantoms
from monai_shapes.label.sampling import uncertainty
from tests.commands import CLI, REPOSITORY, read_mask, shell, wait_until
from tests.data.makers import exif, save, save_nifti
from tests.labelling import SLICER, TINY_TRAINING, box_of, deepest_point, dice, label_server

pytestmark = pytest.mark.slow
PAGE = (REPOSITORY / "docs" / "monai-label.md").read_text(encoding="utf-8")
INSTALL, START, NEXT, PROMPT, SUBMIT, TRAIN, SEGMENT, SCORE = re.findall(
    r"^ {4,}((?:monai-shapes|curl) .*)", PAGE.split("\n## ")[1], re.MULTILINE
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("data"), count=14, seed=5)


@pytest.fixture(scope="module")
def app(tmp_path_factory, data):
    home = tmp_path_factory.mktemp("labelling")
    studies = shutil.copytree(data / "images", home / "IMAGES")
    with label_server(home, *shlex.split(START)[2:]) as client:
        yield SimpleNamespace(client=client, home=home, studies=studies)


@pytest.fixture(scope="module")
def lesion(data):
    """A picture and its mask, with the lesion far from every axis of symmetry."""
    picture, mask = (
        np.array(Image.open(data / "images/phantom_000.png")),
        read_mask(data / "masks/phantom_000.png"),
    )
    return np.pad(picture, ((0, 90), (150, 0)), constant_values=85), np.pad(mask, ((0, 90), (150, 0)))


def test_it_listens_on_loopback_only_and_offers_what_works(app):
    sockets = psutil.Process(app.client.process.pid).net_connections()
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}
    info = app.client.info()
    assert [(name, model["type"]) for name, model in info["models"].items()] == [("prompts", "deepgrow")]
    assert (info["labels"], list(info["trainers"])) == (["lesion"], ["segmentation"])


@pytest.mark.parametrize("headers", [{"Origin": "http://127.0.0.1:1"}, {"Host": "pages.example"}])
def test_another_sites_page_gets_no_answer(app, headers):
    with pytest.raises(requests.HTTPError, match="403"):
        app.client.call("POST", "/activelearning/first", headers=headers)


def test_cvats_box_and_clicks_on_an_upload(app, lesion, tmp_path):
    picture, truth = lesion
    request = {"upload": save(tmp_path / "frame.jpg", picture), "output": "mask", "roi": box_of(truth)}
    mask = app.client.mask("prompts", **request, foreground=[], background=[])
    assert dice(mask, truth) > 0.9
    (x, y), far = deepest_point(truth), [40, 30]
    corrected = app.client.mask("prompts", **request, foreground=[far], background=[[x, y]])
    assert (mask[y, x], mask[30, 40], corrected[y, x], corrected[30, 40]) == (1, 0, 0, 1)


def test_slicers_box_on_a_picture_that_is_stored_on_its_side(app, lesion, tmp_path):
    picture, truth = lesion
    left, top, right, bottom = box_of(truth)
    upload = save(tmp_path / "turned.png", picture, exif=exif(6))
    roi = [right, left, bottom, top, -40, 40]
    assert (
        dice(app.client.mask("prompts", upload=upload, roi=roi, slice=7, label="lesion", **SLICER), truth)
        > 0.9
    )


def test_slicers_box_and_ohifs_click_on_a_volumes_slice(app, lesion, tmp_path):
    picture, truth = lesion
    volume = np.stack([picture[::-1]] * 3 + [picture] + [picture[::-1]] * 2).astype(np.int16)
    upload = save_nifti(tmp_path / "volume.nii.gz", volume.T, np.diag([-0.5, -0.5, 3, 1]))
    left, top, right, bottom = box_of(truth)
    for prompt in (
        {"roi": [right, left, bottom, top, 3, 3], "slice": 9},
        {"foreground": [[*deepest_point(truth), 3]], "background": []},
    ):
        answer = app.client.mask("prompts", upload=upload, **prompt, **SLICER)
        assert answer.shape == volume.shape
        assert np.flatnonzero(answer.any((1, 2))).tolist() == [3]
        assert dice(answer[3], truth) > 0.9


def test_qupaths_click_and_its_submitted_polygon(app, data):
    truth = read_mask(data / "masks/phantom_001.png")
    assert app.client.info()["models"]["prompts"]["nuclick"]
    filled = app.client.polygons(
        "prompts", "phantom_001", truth.shape, [deepest_point(truth)], (0, 0, 999, 999)
    )
    assert dice(filled["lesion"], truth) > 0.9

    corners = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in [(10, 20), (40, 20), (40, 30), (10, 30)])
    polygon = f'<Annotation Type="Polygon" PartOfGroup="Lesion">{corners}</Annotation>'
    xml = f"<ASAP_Annotations>{polygon}</ASAP_Annotations>"
    app.client.submit_file("phantom_001", "label.xml", xml)
    stored = open_dataset(app.studies)
    assert box_of(stored.read_masks(stored.cases[0])[0]) == [10, 20, 40, 30]
    with pytest.raises(requests.HTTPError, match=r"The label is 9 × 7, and phantom_001\.png is"):
        app.client.submit("phantom_001", np.ones((7, 9)))
    with pytest.raises(requests.HTTPError, match=r"label of phantom_001\.png: cannot be read"):
        app.client.submit_file("phantom_001", "label.png", b"\x89PNG")
    assert open_dataset(app.studies).fingerprint == stored.fingerprint
    app.client.call("DELETE", "/datastore/label", params={"id": "phantom_001", "tag": "final"})


@pytest.mark.parametrize(
    ("model", "image", "cause"),
    [
        ("prompts", "phantom_000", "needs a box"),
        ("prompts", "absent", "no image named 'absent'"),
        ("other", "phantom_000", "only segmentation, prompts"),
        ("segmentation", "phantom_000", "not been trained"),
    ],
)
def test_a_bad_request_is_told_its_cause(app, model, image, cause):
    with pytest.raises(requests.HTTPError, match=f"400.*{cause}"):
        app.client.infer(model, image)


def test_the_manuals_steps_lead_to_a_scored_bundle(app, data):
    def step(command, case="", ending=""):
        command = command.replace("http://127.0.0.1:8000", app.client.url).replace("case_1", case)
        return shell(
            ["bash", "-c", command + ending], app.home, PATH=f"{CLI.parent}:{os.environ['PATH']}"
        ).stdout

    assert INSTALL.startswith("monai-shapes install-label")  # The Makefile has run it.
    assert NEXT.endswith(next(iter(app.client.info()["strategies"])))
    labelled = []
    for _ in range(6):
        labelled.append(case := json.loads(step(NEXT))["id"])
        step(re.sub(r"\[[\d, ]+\]", str(box_of(read_mask(data / f"masks/{case}.png"))), PROMPT), case)
        step(SUBMIT, case)
    assert len(set(labelled)) == 6
    step(
        TRAIN,
        ending=f" -H 'Content-Type: application/json' -d '{json.dumps(TINY_TRAINING | {'max_epochs': 80})}'",
    )
    task = app.client.finished()
    assert task["status"] == "DONE", task["details"]

    model = load(app.home / "monai-label-app/model/segmentation")
    others = [path for path in app.studies.glob("*.png") if path.stem not in labelled]
    doubts = {path.stem: uncertainty(model, model.read(path)) for path in others}
    scores = []
    for case in doubts:
        step(SEGMENT, case)
        scores.append(dice(read_mask(app.home / "mask.png"), read_mask(data / f"masks/{case}.png")))
        app.client.infer("segmentation", case, save_label=True)
    assert np.mean(scores) > 0.8
    offered = [app.client.next_sample("uncertain") for _ in range(3)]
    assert offered == sorted(doubts, key=doubts.get, reverse=True)[:3]
    truth = read_mask(data / f"masks/{case}.png")
    assert (
        dice(app.client.mask("prompts", case, foreground=[deepest_point(truth)], label="lesion"), truth) > 0.9
    )

    options = "".join(
        f" --{name} {value}" for name, value in (TINY_TRAINING | {"folds": 2, "epochs": 60}).items()
    )
    step(SCORE, ending=options)
    table = pd.read_csv(app.home / "runs/mine/scores.csv")
    assert sorted(table["case"]) == sorted(labelled)
    assert table["dice"].mean() > 0.7
    assert load(app.home / "runs/mine").structures == ["lesion"]


def test_submitted_labels_survive_a_kill_in_the_midst_of_writing(app):
    """It ends the module's server."""
    large = np.random.default_rng(0).random((1000, 1000)) > 0.5
    names = [save(app.studies / f"large_{index}.png", large).stem for index in range(3)]
    acknowledged = []

    def keep_submitting():
        with suppress(requests.ConnectionError):
            for name in names * 200:
                app.client.submit(name, large, names=["lesion"])
                acknowledged.append(name)

    final = app.studies / "labels" / "final"
    with ThreadPoolExecutor() as pool:
        pool.submit(keep_submitting)
        wait_until(lambda: len(acknowledged) > len(names) and any(final.glob(".partial-*")))
        app.client.process.kill()
    (app.studies / "datastore_v2.json").write_text('{"name": "new-da')  # as the stock server would leave it
    with label_server(app.home, "--studies", app.studies, HF_HUB_CACHE=str(app.home / "hub")) as client:
        labelled = client.call("GET", "/datastore/", params={"output": "train"}).json()
    assert {Path(item["label"]).name for item in labelled} >= {f"{name}.nii.gz" for name in names}
    for name in names:
        np.testing.assert_array_equal(nibabel.load(final / f"{name}.nii.gz").dataobj[..., 0].T, large)
