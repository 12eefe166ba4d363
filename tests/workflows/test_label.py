"""The real MONAI Label server, over HTTP."""

import gzip
import io
import json
import shutil
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import requests
import SimpleITK
import torch
from PIL import Image

from monai_shapes import write_phantoms
from tests.commands import CLI, SEGMENTERS, free_port, run_here, server, shell, wait_until
from tests.data.makers import save_dicom

pytestmark = pytest.mark.slow
STRUCTURES = ("cyst", "lesion")
FILES = ("picture.PNG", "photo.jpeg", "scan.dcm", "slice.nii.gz")


@pytest.fixture(scope="module")
def label(tmp_path_factory, bundles, trained):
    home = tmp_path_factory.mktemp("label")
    shell([CLI, "install-label", "--environment", home / "environment"], home)
    data, studies = (
        write_phantoms(home / "data", count=4, colour=True, structures=2, seed=3),
        home / "studies",
    )
    shutil.copytree(data / "images", studies)
    picture = Image.open(studies / "phantom_000.png")
    picture.save(studies / "picture.PNG")
    picture.save(studies / "photo.jpeg")
    save_dicom(studies / "scan.dcm", np.array(picture.convert("L")), PixelSpacing=[0.25, 0.5])
    affine = np.array([[0, 0.5, 0, 3], [-0.25, 0, 0, 4], [0, 0, 2, 5], [0, 0, 0, 1]])
    nibabel.save(
        nibabel.Nifti1Image(np.array(picture.convert("L")).T[..., None], affine), studies / "slice.nii.gz"
    )

    shell([CLI, "export", trained.run, "untrained"], home)
    shutil.rmtree(home / "untrained" / "models")
    port, served = free_port(), [*bundles.values(), trained.run, "untrained"]
    command = [
        CLI,
        "label",
        *served,
        "--studies",
        studies,
        "--port",
        str(port),
        "--environment",
        "environment",
    ]
    url = f"http://127.0.0.1:{port}"
    with server(command, home, f"{url}/info/", HF_HUB_OFFLINE="1"):
        yield SimpleNamespace(url=url, data=data, studies=studies, models=home / "monai-label-app" / "model")


def infer(label, model, image, folder, suffix, **params):
    response = requests.post(
        f"{label.url}/infer/{model}",
        params={"image": image, "output": "image"},
        data={"params": json.dumps(params)},
    )
    response.raise_for_status()
    (path := folder / f"answer{suffix}").write_bytes(response.content)
    return SimpleITK.ReadImage(path)


def predicted_label_map(bundle, image, folder):
    """What `run inference` gives with model.pt, with the smaller structure on top."""
    run_here("inference", bundle / "configs/inference.yaml", folder, dataset_dir=image, ensemble=False)
    stem = image.name.partition(".")[0]
    saved = [SimpleITK.ReadImage(next(folder.glob(f"predictions/{name}/{stem}.*"))) for name in STRUCTURES]
    masks = [SimpleITK.GetArrayFromImage(mask) > 0 for mask in saved]
    order = np.argsort([mask.sum() for mask in masks])
    return np.select([masks[index] for index in order], order + 1)


def train(label, model, **request):
    requests.post(f"{label.url}/train/{model}", json={"max_epochs": 2} | request).raise_for_status()

    def outcome():
        task = requests.get(f"{label.url}/train/").json()
        return task if task["status"] in ("DONE", "ERROR") else None

    return wait_until(outcome, seconds=600)


def submit(label, image, labels):
    """As 3D Slicer does, whatever the image's format."""
    volume = nibabel.Nifti1Image(labels.T[..., None].astype(np.uint8), np.diag([-1, -1, 1, 1]))
    file = ("label.nii.gz", io.BytesIO(gzip.compress(volume.to_bytes())))
    requests.put(
        f"{label.url}/datastore/label", params={"image": image}, files={"label": file}
    ).raise_for_status()


def test_info_names_the_structures_and_other_sites_get_no_access(label):
    response = requests.get(f"{label.url}/info/", headers={"Origin": "http://127.0.0.1:1"})
    assert "access-control-allow-origin" not in response.headers
    for name in SEGMENTERS:
        assert response.json()["models"][name]["labels"] == {"cyst": 1, "lesion": 2}


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("name", SEGMENTERS)
def test_infer_equals_run_inference_on_the_images_own_grid(label, name, file, tmp_path):
    is_volume = file.endswith((".dcm", ".gz"))
    image, stem = SimpleITK.ReadImage(label.studies / file), file.partition(".")[0]
    expected = predicted_label_map(label.models / name, label.studies / file, tmp_path)
    assert expected.any()
    slicer = {"result_extension": ".nrrd", "result_dtype": "uint8"}
    for suffix, params in ((".nii.gz" if is_volume else ".png", {}), (".nrrd", slicer)):
        answer = infer(label, name, stem, tmp_path, suffix, **params)
        assert answer.GetSize() == image.GetSize()
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(answer), expected)
        for geometry in ("GetSpacing", "GetOrigin", "GetDirection") if is_volume else ():
            np.testing.assert_allclose(getattr(answer, geometry)(), getattr(image, geometry)(), atol=1e-5)


def test_the_annotation_loop(label, tmp_path):
    bundle = label.models / "run"
    first = (bundle / "models/model.pt").read_bytes()
    for index in range(4):
        cyst, lesion = (
            np.array(Image.open(label.data / f"masks/{s}/phantom_00{index}.png")) > 0 for s in STRUCTURES
        )
        # The two are swapped, so that what the model learns from them shows.
        submit(label, f"phantom_00{index}", swapped := np.select([cyst, lesion], [2, 1]))
    before = SimpleITK.GetArrayFromImage(infer(label, "run", "phantom_003", tmp_path, ".png"))

    submit(label, "picture", np.ones((7, 9)))
    failed = train(label, "run")
    assert failed["status"] == "ERROR"
    assert (bundle / "models/model.pt").read_bytes() == first
    requests.delete(
        f"{label.url}/datastore/label", params={"id": "picture", "tag": "final"}
    ).raise_for_status()

    task = train(label, "run", max_epochs=60, val_split=0.25)
    assert task["status"] == "DONE", task["details"]
    assert [path.read_bytes() for path in bundle.glob("models/previous/*.pt")] == [first]
    after = SimpleITK.GetArrayFromImage(infer(label, "run", "phantom_003", tmp_path, ".png"))
    assert (after == swapped).mean() > (before == swapped).mean() + 0.05
    np.testing.assert_array_equal(
        after, predicted_label_map(bundle, label.studies / "phantom_003.png", tmp_path)
    )

    config = label.models / "untrained" / "configs" / "train.yaml"
    config.write_text(config.read_text().replace("pretrained: true", "pretrained: false"))
    task = train(label, "untrained", val_split=0)
    assert task["status"] == "DONE", task["details"]
    assert (
        predicted_label_map(label.models / "untrained", label.studies / "phantom_003.png", tmp_path).shape
        == after.shape
    )

    torch.save({"other": torch.zeros(1)}, bundle / "models/model.pt")
    with pytest.raises(requests.HTTPError, match="500"):
        infer(label, "run", "phantom_003", tmp_path, ".png")


@pytest.mark.parametrize("name", SEGMENTERS)
def test_every_bundle_trains_on_submitted_labels(label, name, tmp_path):
    for index in range(2):
        submit(
            label,
            f"phantom_00{index}",
            np.array(Image.open(label.data / f"masks/cyst/phantom_00{index}.png")) > 0,
        )
    task = train(label, name, max_epochs=1, val_split=0)
    assert task["status"] == "DONE", task["details"]
    answer = SimpleITK.GetArrayFromImage(infer(label, name, "picture", tmp_path, ".png"))
    assert list(label.models.glob(f"{name}/models/previous/*.pt"))
    np.testing.assert_array_equal(
        answer, predicted_label_map(label.models / name, label.studies / FILES[0], tmp_path)
    )
