"""MONAI Label's own virtual environment: it cannot be imported beside pydicom 3."""

import os
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

from ..errors import InputError

# Their own requirements would bring another SAM 2 and downgrade NumPy.
WITHOUT_DEPENDENCIES = ("monailabel==0.8.5", "pydicom-seg", "numpymaxflow")
DEPENDENCIES = (
    *("pydicom<3", "pynetdicom<3", "dicomweb-client<0.60", "itk-io", "pynrrd", "scikit-image", "shapely"),
    *("fastapi", "uvicorn", "httpx", "pydantic-settings", "python-multipart", "requests-toolbelt"),
    *("schedule", "timeloop", "expiringdict", "expiring_dict", "watchdog", "girder-client", "cachetools"),
    *("passlib", "pyjwt", "bcrypt", "einops", "psutil", "jsonschema", "tensorboard"),
    *("transformers>=5,<6", "dcmqi"),
)


def install_label(environment: Path) -> None:
    """Make a virtual environment that sees this one's packages, with MONAI Label and pydicom 2 on top."""
    if environment.exists() and any(environment.iterdir()) and not (environment / "pyvenv.cfg").exists():
        raise InputError(f"{environment} holds other files. Name a new folder with `--environment`.")
    venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    (packages / "monai-shapes-base.pth").write_text("\n".join(site.getsitepackages()))
    pip = [str(_python(environment)), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    subprocess.run([*pip, *DEPENDENCIES], check=True)
    subprocess.run([*pip, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)


def python_of(environment: Path) -> Path:
    if not (environment / "monailabel").is_dir():
        raise InputError(f"MONAI Label is not in {environment}. Run `monai-shapes install-label` first.")
    return _python(environment)


def _python(environment: Path) -> Path:
    return Path(sysconfig.get_path("scripts", "venv", {"base": str(environment.absolute())}), "python")
