"""Trained bundles in the real MONAI Label server: in our app, and in the stock one."""

import os
import shutil
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import requests
import SimpleITK
import torch
from PIL import Image
from scipy.ndimage import binary_dilation

from monai_shapes import load, open_dataset, write_phantoms
from monai_shapes.bundle.export import export
from tests.commands import CLI, SEGMENTERS, TINY, TRAIN, free_port, read_mask, run_here, server
from tests.data.makers import masks_of, save_dicom, save_nifti
from tests.labelling import ENVIRONMENT, SLICER, Client, ct_phantom, dice, label_server

pytestmark = pytest.mark.slow
STRUCTURES = ("cyst", "lesion")
FILES = ("picture.PNG", "photo.jpeg", "scan.dcm", "slice.nii.gz")
CASES = [f"phantom_00{index}" for index in range(4)]
VOLUMES_GRID = np.array([[0.7, 0, 0, 3], [0, -0.7, 0, 4], [0, 0, -2, 5], [0, 0, 0, 1]])
# Appended to a module of a bundle's copy of the code, so that a function says whose it is.
SIGNATURE = """
def _signed(function):
    def signed(*arguments, **options):
        with open({log!r}, "a") as log:
            print({name!r}, {function!r}, file=log)
        return function(*arguments, **options)
    return signed
{function} = _signed({function})
"""
SIGNED = {
    "data/plan.py": "Plan.slices",
    "prediction/torch_engine.py": "ProbabilityInferer.__call__",
    "transforms/native.py": "label_map",
    "label/retraining.py": "retrain",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("data"), count=4, colour=True, structures=2, seed=3)


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """A run on volumes."""
    home = tmp_path_factory.mktemp("volumes")
    for seed in range(3):
        for part, array in zip(("images", "masks/lesion"), ct_phantom(seed), strict=True):
            save_nifti(home / "data" / part / f"ct{seed}.nii.gz", array.T.astype(np.int16), VOLUMES_GRID)
    run_here(
        "training", TRAIN, home, dataset_dir="data", output_dir="volumes", fold="none", epochs=20, **TINY
    )
    return home / "volumes"


def studies_of(data, home):
    studies = shutil.copytree(data / "images", home / "studies")
    picture = Image.open(studies / "phantom_000.png")
    picture.save(studies / "picture.PNG")
    picture.save(studies / "photo.jpeg")
    save_dicom(studies / "scan.dcm", grey := np.array(picture.convert("L")), PixelSpacing=[0.25, 0.5])
    affine = np.array([[0, 0.5, 0, 3], [-0.25, 0, 0, 4], [0, 0, 2, 5], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(grey.T[..., None], affine), studies / "slice.nii.gz")
    save_nifti(studies / "ct.nii.gz", ct_phantom(9)[0].T, VOLUMES_GRID)
    return studies


@pytest.fixture(scope="module")
def ours(tmp_path_factory, data, bundles, trained, volumes):
    """On a machine without SAM's weights."""
    studies = studies_of(data, home := tmp_path_factory.mktemp("ours"))
    served = [*bundles.values(), trained.run, volumes]
    with label_server(home, *served, "--studies", studies, HF_HUB_CACHE=str(home / "hub")) as client:
        yield SimpleNamespace(client=client, studies=studies, models=home / "monai-label-app" / "model")


@pytest.fixture(scope="module")
def stock(tmp_path_factory, data, bundles, volumes):
    studies = studies_of(data, home := tmp_path_factory.mktemp("stock"))
    app = shutil.copytree(ENVIRONMENT / "monailabel" / "sample-apps" / "monaibundle", home / "app")
    bundles, log = bundles | {"volumes": volumes}, home / "signatures"
    for name, bundle in bundles.items():
        code = export(bundle, app / "model" / name) / "scripts"
        for module, function in SIGNED.items():
            with (code / module).open("a") as file:
                file.write(SIGNATURE.format(log=str(log), name=name, function=function))
    client = Client(f"http://127.0.0.1:{(port := free_port())}")
    command = [ENVIRONMENT / "bin" / "python", "-m", "monailabel.main", "start_server", "--app", app]
    command += ["--studies", studies, "--host", "127.0.0.1", "--port", str(port)]
    for setting in {"models": ",".join(bundles), "zoo_source": "local", "sam2": "false"}.items():
        command += ["--conf", *setting]
    environment = {
        "HF_HUB_OFFLINE": "1",
        "MONAI_LABEL_DATASTORE_FILE_EXT": '["*.png", "*.PNG", "*.jpeg", "*.dcm", "*.nii.gz"]',
        "PATH": f"{CLI.parent}{os.pathsep}{os.environ['PATH']}",  # for torchrun
    }
    with server(command, home, f"{client.url}/info/", **environment):
        yield SimpleNamespace(client=client, studies=studies, models=app / "model", log=log)


def predicted_label_map(bundle, image, folder):
    """What `run inference` gives with model.pt, with the smaller structure on top."""
    run_here("inference", bundle / "configs/inference.yaml", folder, dataset_dir=image, ensemble=False)
    stem = image.name.partition(".")[0]
    saved = [SimpleITK.ReadImage(next(folder.glob(f"predictions/{name}/{stem}.*"))) for name in STRUCTURES]
    masks = [SimpleITK.GetArrayFromImage(mask) > 0 for mask in saved]
    order = np.argsort([mask.sum() for mask in masks])
    return np.select([masks[index] for index in order], order + 1)


def true_masks(data, case):
    return [read_mask(data / "masks" / name / f"{case}.png") for name in STRUCTURES]


def test_info_names_the_structures(ours, stock):
    for info in (ours.client.info(), stock.client.info()):
        assert [info["models"][name]["labels"] for name in SEGMENTERS] == [{"cyst": 1, "lesion": 2}] * 4


@pytest.mark.parametrize("app", ["ours", "stock"])
def test_a_volume_is_segmented_on_its_own_grid_and_learned_from(app, request):
    app, truth = request.getfixturevalue(app), ct_phantom(9)[1]
    image, bundle = SimpleITK.ReadImage(path := app.studies / "ct.nii.gz"), app.models / "volumes"
    answer = app.client.infer("volumes", "ct", **SLICER)
    for geometry in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        np.testing.assert_allclose(getattr(answer, geometry)(), getattr(image, geometry)(), atol=1e-5)
    mask = SimpleITK.GetArrayFromImage(answer)
    assert dice(mask, truth) > 0.8
    assert dice(mask, load(bundle).predict(path).masks["lesion"]) > 0.999

    wider = binary_dilation(truth, np.ones((1, 11, 11)))
    app.client.submit("ct", wider, names=["lesion"], affine=VOLUMES_GRID)
    app.client.train("volumes", max_epochs=40, val_split=0)
    assert dice(app.client.mask("volumes", "ct"), wider) > 0.8 > dice(mask, wider)
    app.client.call("DELETE", "/datastore/label", params={"id": "ct", "tag": "final"})


@pytest.mark.parametrize("name", SEGMENTERS)
@pytest.mark.parametrize("file", FILES)
def test_bundles_take_turns_and_equal_run_inference_on_the_images_own_grid(ours, stock, name, file, tmp_path):
    is_placed = file.endswith((".dcm", ".gz"))
    image = SimpleITK.ReadImage(ours.studies / file)
    expected = predicted_label_map(ours.models / name, ours.studies / file, tmp_path)
    assert expected.any()
    for client, params in [(app.client, params) for app in (ours, stock) for params in ({}, SLICER)]:
        answer = client.infer(name, file.partition(".")[0], **params)
        assert answer.GetSize() == image.GetSize()
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(answer), expected)
        for geometry in ("GetSpacing", "GetOrigin", "GetDirection") if is_placed else ():
            np.testing.assert_allclose(getattr(answer, geometry)(), getattr(image, geometry)(), atol=1e-5)


def test_without_sams_weights_prompts_say_why_they_do_not_work(ours):
    with pytest.raises(requests.HTTPError, match=r"400.*not on this machine.*install-label"):
        ours.client.infer("prompts", "picture", roi=[5, 5, 30, 30])
    assert "Prompts do not work" in ours.client.info()["models"]["prompts"]["description"]


def test_qupath_and_cvat_get_outlines(ours):
    labels = ours.client.mask("run", "picture")
    filled = ours.client.polygons("run", "picture", labels.shape)
    assert dice(filled["cyst"], labels == 1) > 0.95
    assert dice(filled["cyst"] | filled["lesion"], labels) > 0.95
    middle = int(np.nonzero(labels)[1].mean())
    left = ours.client.polygons("run", "picture", labels.shape, region=(0, 0, middle, len(labels)))["lesion"]
    assert np.nonzero(left)[1].max() == middle - 1

    upload = {"file": ("frame.jpg", (ours.studies / "photo.jpeg").read_bytes())}
    answer = ours.client.call(
        "POST", "/infer/run", files=upload, data={"params": '{"output": "json"}'}
    ).json()
    elements = answer["annotations"][0]["annotation"]["elements"]
    assert [element["label"] for element in elements if element["contours"]] == list(STRUCTURES)


def test_slicers_own_format_names_the_segments_both_ways(ours, tmp_path):
    answer = ours.client.infer("run", "slice", result_extension=".seg.nrrd")
    assert [answer.GetMetaData(f"Segment{index}_Name") for index in range(2)] == list(STRUCTURES)
    answer[10:30, 10:30, :], answer[50:70, 50:80, :] = 1, 2
    for index, name in enumerate(STRUCTURES[::-1]):
        answer.SetMetaData(f"Segment{index}_Name", name)
    SimpleITK.WriteImage(answer, label := tmp_path / "label.seg.nrrd")
    ours.client.submit_file("slice", label.name, label.read_bytes(), STRUCTURES[::-1])
    masks, labels = masks_of(open_dataset(ours.studies)), SimpleITK.GetArrayFromImage(answer)[0]
    np.testing.assert_array_equal(masks["cyst"], labels == 2)
    ours.client.train("conformal_unet", max_epochs=1)
    ours.client.call("DELETE", "/datastore/label", params={"id": "slice", "tag": "final"})


def test_batch_inference_needs_no_gpu_and_its_masks_are_no_labels(ours):
    ours.client.call("POST", "/batch/infer/run")
    task = ours.client.finished("/batch/infer")
    assert task["status"] == "DONE", task["details"]
    assert ours.client.info()["datastore"] == {"total": 9, "completed": 0, "label_tags": {"original": 9}}
    saved = np.array(Image.open(ours.studies / "labels" / "original" / "picture.png"))
    np.testing.assert_array_equal(saved, ours.client.mask("run", "picture"))
    with pytest.raises(requests.HTTPError, match="for submitted labels"):
        ours.client.infer("run", "picture", save_label=True, label_tag="final")


def test_retraining_keeps_the_part_of_a_structure_that_lies_under_another(ours, data):
    def hidden_share():
        model, found = load(ours.models / "run", ensemble=False), []
        for case in CASES:
            hidden = np.logical_and(*true_masks(data, case))
            found.append(model.predict(ours.studies / f"{case}.png").masks["lesion"][hidden])
        return np.concatenate(found).mean()

    for case in CASES:  # The annotator has listed the segments in another order.
        ours.client.submit(case, np.select(true_masks(data, case), [2, 1]), names=STRUCTURES[::-1])
    before = hidden_share()
    ours.client.train("run", max_epochs=80, multi_gpu=True, force_multi_gpu=True)
    assert hidden_share() > before - 0.1 > 0.6
    assert dice(ours.client.mask("run", CASES[0]) == 1, true_masks(data, CASES[0])[0]) > 0.8
    stored = open_dataset(ours.studies)
    assert stored.structures == list(STRUCTURES)
    np.testing.assert_array_equal(stored.read_masks(stored.cases[0])[0], true_masks(data, CASES[0])[0])


def test_corrections_are_learned_and_a_failure_changes_nothing(ours, data, tmp_path):
    client, bundle = ours.client, ours.models / "run"
    first = (bundle / "models/model.pt").read_bytes()
    for case in CASES:  # The lesion becomes background, so that what the model learns shows.
        client.submit(case, cyst := true_masks(data, case)[0])
    before = client.mask("run", CASES[-1])

    with pytest.raises(requests.HTTPError, match="diverged"):
        client.train("run", lr=1e30, max_epochs=3)
    assert (bundle / "models/model.pt").read_bytes() == first

    client.train("run", max_epochs=60, val_split=0.25)
    assert first in [path.read_bytes() for path in bundle.glob("models/previous/*.pt")]
    after = client.mask("run", CASES[-1])
    assert (after != cyst).mean() < (before != cyst).mean() / 2
    np.testing.assert_array_equal(
        after, predicted_label_map(bundle, ours.studies / "phantom_003.png", tmp_path)
    )

    torch.save({"other": torch.zeros(1)}, bundle / "models/model.pt")
    with pytest.raises(requests.HTTPError, match="do not fit"):
        client.infer("run", CASES[-1])


@pytest.mark.parametrize("name", SEGMENTERS)
def test_every_bundle_trains_in_the_stock_app(stock, data, name, tmp_path):
    for case in CASES[:2]:
        stock.client.submit(case, np.select(true_masks(data, case), [1, 2]))
    before = (weights := stock.models / name / "models/model.pt").read_bytes()
    # The last one trains as on a machine with two GPUs.
    several = {"force_multi_gpu": True, "gpus": "0,1"} if name == SEGMENTERS[-1] else {}
    stock.client.train(name, max_epochs=1, val_split=0, **several)
    assert weights.read_bytes() != before
    expected = predicted_label_map(stock.models / name, stock.studies / FILES[0], tmp_path)
    np.testing.assert_array_equal(stock.client.mask(name, "picture"), expected)


def test_bundles_that_alternate_in_the_stock_app_each_run_their_own_code(stock, data):
    def signatures(request, name, *arguments, **options):
        stock.log.write_text("")
        request(name, *arguments, **options)
        return set(stock.log.read_text().splitlines())

    stock.client.submit(CASES[0], np.select(true_masks(data, CASES[0]), [1, 2]))
    one, other = SEGMENTERS[:2]
    for inferring, training in [(one, other), (other, one)]:
        expected = {f"{inferring} {function}" for function in SIGNED.values() if function != "retrain"}
        assert signatures(stock.client.infer, inferring, "picture") == expected
        signed = signatures(stock.client.train, training, max_epochs=1, val_split=0)
        assert f"{training} retrain" in signed
        assert {line.split()[0] for line in signed} == {training}
        assert signatures(stock.client.infer, inferring, "picture") == expected
