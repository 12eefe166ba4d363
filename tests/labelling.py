"""The real MONAI Label server, and requests as its clients' sources shape them."""

import gzip
import json
import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import cv2
import nibabel
import numpy as np
import requests
import SimpleITK

from tests.commands import CLI, REPOSITORY, free_port, server, wait_until

ENVIRONMENT = Path(
    os.environ.get("MONAI_SHAPES_TEST_LABEL", REPOSITORY / ".venv-label")
)  # `make` installs it
SLICER = {"result_extension": ".nrrd", "result_dtype": "uint8"}
SLICERS_GRID = np.diag([-1, -1, 1, 1])  # for a picture
TINY_TRAINING = {"encoder": "test_resnet", "pretrained": False, "image_size": 64, "lr": 0.01}


@dataclass
class Client:
    url: str
    process: object = None

    def call(self, method, path, **arguments):
        response = requests.request(method, self.url + path, **arguments)
        if not response.ok:
            raise requests.HTTPError(f"{response.status_code}: {response.text}")
        return response

    def info(self):
        return self.call("GET", "/info/").json()

    def next_sample(self, strategy="uncertain"):
        return self.call("POST", f"/activelearning/{strategy}", json={}).json().get("id")

    def infer(self, model, image="", upload=None, **params):
        """The answer as an ITK image."""
        response = self.call(
            "POST",
            f"/infer/{model}",
            params={"image": image, "output": "image"},
            data={"params": json.dumps(params)},
            files=upload and {"file": (upload.name, upload.read_bytes())},
        )
        with TemporaryDirectory() as folder:
            path = Path(folder, response.headers["content-disposition"].split('"')[1])
            path.write_bytes(response.content)
            return SimpleITK.ReadImage(path)

    def mask(self, model, image="", **params):
        return SimpleITK.GetArrayFromImage(self.infer(model, image, **params))

    def polygons(self, model, image, shape, clicks=(), region=(0, 0, 0, 0)):
        """As QuPath asks. The polygons come back filled, by structure."""
        request = {
            "location": region[:2],
            "size": region[2:],
            "params": {"foreground": clicks, "background": []},
        }
        xml = self.call(
            "POST", f"/infer/wsi/{model}", params={"image": image, "output": "asap"}, json=request
        )
        masks = {}
        for annotation in ElementTree.fromstring(xml.content).iter("Annotation"):
            points = np.array([[int(at.get(axis)) for axis in "XY"] for at in annotation.iter("Coordinate")])
            cv2.fillPoly(masks.setdefault(annotation.get("Name"), np.zeros(shape, np.uint8)), [points], 1)
        return masks

    def submit(self, image, labels, names=(), affine=SLICERS_GRID):
        """As 3D Slicer does, whatever the image's format."""
        volume = nibabel.Nifti1Image(np.atleast_3d(labels.T).astype(np.uint8), affine)
        self.submit_file(image, "label.nii.gz", gzip.compress(volume.to_bytes(), 1), names)

    def submit_file(self, image, name, content, names=()):
        about = {"label_info": [{"name": name, "idx": value} for value, name in enumerate(names, 1)]}
        form = {"files": {"label": (name, content)}, "data": {"params": json.dumps(about)}}
        self.call("PUT", "/datastore/label", params={"image": image}, **form)

    def train(self, model, **request):
        """In the server's own process, which spares starting another."""
        self.call("POST", f"/train/{model}", params={"run_sync": True}, json=request)

    def finished(self, path="/train/"):
        def outcome():
            task = self.call("GET", path).json()
            return task if task["status"] in ("DONE", "ERROR") else None

        return wait_until(outcome, seconds=600)


@contextmanager
def label_server(home, *arguments, **environment):
    client = Client(f"http://127.0.0.1:{(port := free_port())}")
    command = [CLI, "label", *arguments, "--port", str(port), "--environment", ENVIRONMENT]
    with server(command, home, f"{client.url}/info/", HF_HUB_OFFLINE="1", **environment) as client.process:
        yield client


def ct_phantom(seed):
    """Hounsfield units `(12, 96, 128)` of a body, and the mask of a bright ball off its axes of symmetry."""
    random, (z, y, x) = np.random.default_rng(seed), np.ogrid[:12, :96, :128]
    centre = random.uniform([3.8, 40, 70], [4.2, 43, 74])
    mask = ((z - centre[0]) / 3.5) ** 2 + ((y - centre[1]) / 13) ** 2 + ((x - centre[2]) / 16) ** 2 < 1
    body = np.where(((y - 48) / 44) ** 2 + ((x - 64) / 60) ** 2 < 1, 20, -1000)
    return (body + 180 * mask + random.normal(0, 10, mask.shape)).astype(np.int16), mask


def dice(one, other):
    return 2 * np.count_nonzero((one > 0) & (other > 0)) / (np.count_nonzero(one) + np.count_nonzero(other))


def box_of(mask):
    """Left, top, right and bottom."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return [left, top, left + width - 1, top + height - 1]


def depths(mask):
    return cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def deepest_point(mask):
    return [int(index) for index in np.unravel_index(depths(mask).argmax(), mask.shape)[::-1]]
