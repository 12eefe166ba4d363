"""Serving bundles with the stock MONAI Label app, which needs an environment of its own."""

import filecmp
import json
import os
import re
import shutil
import site
import subprocess
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ..bundle.export import export, find_bundle
from ..data.formats.reading import DECODERS
from ..errors import InputError

# Their own requirements would bring SAM 2 and downgrade NumPy.
WITHOUT_DEPENDENCIES = ("monailabel==0.8.5", "pydicom-seg", "numpymaxflow")
DEPENDENCIES = (
    *("pydicom<3", "pynetdicom<3", "dicomweb-client<0.60", "itk-io", "pynrrd", "scikit-image", "shapely"),
    *("fastapi", "uvicorn", "httpx", "pydantic-settings", "python-multipart", "requests-toolbelt"),
    *("schedule", "timeloop", "expiringdict", "expiring_dict", "watchdog", "girder-client"),
    *("passlib", "pyjwt", "bcrypt", "einops", "psutil", "jsonschema", "tensorboard"),
)
# MONAI Label's own launcher, and the trainings that it starts, fail on any list of origins.
START_SERVER = """
import os, uvicorn
from monailabel.app import app, settings
del os.environ["MONAI_LABEL_CORS_ORIGINS"]
uvicorn.run(app, host="127.0.0.1", port=settings.MONAI_LABEL_SERVER_PORT)
"""
# MONAI Label takes a model with one of these in its name for another kind of task.
RESERVED = re.compile("deepedit|deepgrow|detection|classification")


def install_label(environment: Path) -> None:
    """Make a virtual environment that sees this one's packages, with MONAI Label and pydicom 2 on top."""
    if environment.exists() and any(environment.iterdir()) and not (environment / "pyvenv.cfg").exists():
        raise InputError(f"{environment} holds other files. Name a new folder with `--environment`.")
    venv.create(environment, with_pip=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    (packages / "monai-shapes-base.pth").write_text("\n".join(site.getsitepackages()))
    pip = [str(environment / "bin" / "python"), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    subprocess.run([*pip, *DEPENDENCIES], check=True)
    subprocess.run([*pip, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)


def serve(bundles: Sequence[str], *, studies: Path, app: Path, environment: Path, port: int) -> NoReturn:
    """Copy the bundles into the app and become its server, on this machine's loopback address only."""
    stock_app = environment / "monailabel" / "sample-apps" / "monaibundle"
    if not stock_app.is_dir():
        raise InputError(f"MONAI Label is not in {environment}. Run `monai-shapes install-label` first.")
    if not studies.is_dir():
        raise InputError(f"{studies}: there is no such folder of images.")
    names = [_add_bundle(find_bundle(bundle), app / "model") for bundle in bundles]
    if not (app / "main.py").exists():
        shutil.copyfile(stock_app / "main.py", app / "main.py")
    patterns = [f"*{spelling}" for suffix in DECODERS for spelling in (suffix, suffix.upper())]
    (app / "logs").mkdir(exist_ok=True)
    settings = {
        "MONAI_LABEL_APP_DIR": str(app.resolve()),
        "MONAI_LABEL_APP_CONF": json.dumps(
            {"models": ",".join(names), "zoo_source": "local", "sam2": "false"}
        ),
        "MONAI_LABEL_STUDIES": str(studies.resolve()),
        "MONAI_LABEL_SERVER_PORT": str(port),
        "MONAI_LABEL_DATASTORE_FILE_EXT": json.dumps(patterns),
        # By default any web page that is open in the user's browser could read the images.
        "MONAI_LABEL_CORS_ORIGINS": json.dumps([f"http://127.0.0.1:{port}"]),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PYTHONPATH": str(app.resolve()),
        "PYTHONSAFEPATH": "1",
    }
    python = str(environment.absolute() / "bin" / "python")
    os.execve(python, [python, "-c", START_SERVER], os.environ | settings)


def _add_bundle(source: Path, models: Path) -> str:
    """The app's copy is the one that learns from new labels, so it is never replaced."""
    source = source.resolve()
    name = re.sub(r"[^\w-]+", "_", source.parent.name if source.name == "bundle" else source.name)
    if word := RESERVED.search(name.lower()):
        raise InputError(f"{source}: MONAI Label reads a task into the word {word[0]!r}. Rename the folder.")
    copy, weights = models / name, source / "models" / "model.pt"
    if not copy.exists():
        export(source, copy)
    elif weights.exists() and not any(filecmp.cmp(weights, own, shallow=False) for own in copy.rglob("*.pt")):
        raise InputError(f"{copy} is another bundle than {source}. Name a new folder with `--app`.")
    return name
