"""A session in OHIF, in Chromium, against a real Orthanc. It leaves its evidence in the current folder.

Orthanc listens on every address, so this is run in a network namespace that has only loopback.
"""

import json
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import requests
from PIL import Image
from playwright.sync_api import sync_playwright
from pydicom.uid import CTImageStorage, generate_uid
from scipy.ndimage import binary_opening

from tests.commands import server
from tests.labelling import TINY_TRAINING, ct_phantom, deepest_point, label_server

ORTHANC = "http://127.0.0.1:8042"
SETTINGS = {"DicomServerEnabled": False, "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"]}
CHROMIUM = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
LABELLED, SHOWN = (0, 1), 2  # seeds of phantoms
GRID = np.array([[-0.8, 0, 0, 50], [0, -0.8, 0, 40], [0, 0, 3, 100], [0, 0, 0, 1]])


def upload(seed):
    """A CT series, numbered from the head down. Returns the UIDs of its study and of itself."""
    study, series, frame = (generate_uid() for _ in range(3))
    for index, pixels in enumerate(ct_phantom(seed)[0]):
        header = pydicom.Dataset()
        header.set_pixel_data(pixels, "MONOCHROME2", 16)
        header.update(
            {
                "SOPClassUID": CTImageStorage,
                "Modality": "CT",
                "PatientID": f"p{seed}",
                "PatientName": "Phantom",
            }
            | {"StudyInstanceUID": study, "SeriesInstanceUID": series, "FrameOfReferenceUID": frame}
            | {"StudyDate": "20200101", "StudyTime": "120000", "StudyID": "1", "SeriesNumber": 1}
            | {"InstanceNumber": 12 - index, "ImagePositionPatient": [-50, -40, 100 + 3 * index]}
            | {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [0.8, 0.8], "SliceThickness": 3}
            | {"RescaleIntercept": 0, "RescaleSlope": 1, "WindowCenter": 50, "WindowWidth": 400}
        )
        header.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        header.save_as(file := BytesIO(), enforce_file_format=True)
        requests.post(f"{ORTHANC}/instances", data=file.getvalue()).raise_for_status()
    return study, series


def view(url, study):
    """Photograph the viewports at first, after a click and after the model.

    Returns the page's requests, but for those that the server's content security policy kept from being sent.
    """
    asked = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 800})
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request))

        def photograph(name):
            page.wait_for_load_state("networkidle")
            for _ in range(10):  # The viewer draws in animation frames.
                page.evaluate("new Promise(done => setTimeout(() => requestAnimationFrame(done), 300))")
            page.screenshot(path=f"{name}.png")
            for index, canvas in enumerate(page.locator("canvas.cornerstone-canvas").all()):
                picture = canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2]
                Path(f"{name}-{index}.png").write_bytes(b64decode(picture))

        def run(title):
            with page.expect_console_message(lambda message: "updated the segmentation" in message.text):
                page.get_by_title(f"Run {title}", exact=True).click()

        page.goto(f"{url}/ohif/monai-label?StudyInstanceUIDs={study}")
        page.locator("canvas.cornerstone-canvas").first.wait_for()
        photograph("before")
        page.locator(".settingsTable button").click()
        page.get_by_text("Point Prompts", exact=True).click()
        page.locator("tr.clickable-row:visible", has_text="lesion").click()
        x, y = deepest_point(is_lesion(np.array(Image.open("before-0.png"))))
        page.locator("canvas.cornerstone-canvas").first.click(position={"x": x, "y": y})
        page.locator(".svg-layer circle").first.wait_for()  # The viewer first waits for a double click.
        run("PointPrompts")
        page.get_by_text("Clear All Points").click()
        photograph("prompted")
        page.get_by_text("Auto-Segmentation", exact=True).click()
        run("Segmentation")
        photograph("segmented")
        return [request.url for request in asked if request.failure != "csp"]


def is_lesion(screenshot):
    """In the series' window the lesion is light grey, and nothing else of its size is."""
    return binary_opening((screenshot[..., :3] > 170).all(-1), np.ones((7, 7)))


def main():
    Path("orthanc.json").write_text(json.dumps(SETTINGS))
    Path("label").mkdir()
    with server(["/usr/sbin/Orthanc", "orthanc.json"], ".", f"{ORTHANC}/system"):
        uids = [upload(seed) for seed in (*LABELLED, SHOWN)]
        with label_server("label", "--studies", f"{ORTHANC}/dicom-web", "--structures", "lesion") as client:
            for seed in LABELLED:
                client.submit(uids[seed][1], ct_phantom(seed)[1], ["lesion"], GRID)
            client.train("segmentation", max_epochs=40, **TINY_TRAINING)
            found = {
                "next": client.next_sample(),
                "series": [series for _, series in uids],
                "url": client.url,
            }
            found["asked"] = view(client.url, uids[SHOWN][0])
        query = {"Level": "Instance", "Query": {"Modality": "SEG", "PatientID": "p0"}}
        (segmentation,) = requests.post(f"{ORTHANC}/tools/find", json=query).json()
        Path("label.dcm").write_bytes(requests.get(f"{ORTHANC}/instances/{segmentation}/file").content)
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
