"""Setting up the app's folder, and starting its server in MONAI Label's environment."""

import filecmp
import json
import os
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ..bundle.export import PACKAGE_FOLDER, export, find_bundle
from ..bundle.freezing import rewrite_config
from ..data.layouts.monai_label import recorded_structures
from ..data.masks.labels import BACKGROUND, IGNORE, structure_name
from ..errors import InputError
from ..files import write_text
from .environment import python_of
from .served import ServedBundle

PROMPTS, NEW_MODEL, NEW_MODELS_METHOD = "prompts", "segmentation", "conformal_unet"
# MONAI Label imports this. The package comes last on the path, since pydicom 3 may lie beside it.
MAIN = f"""import sys

sys.path.append({str(PACKAGE_FOLDER.parent)!r})
from monai_shapes.label.app.application import LabellingApp
"""
START = "import main; from monai_shapes.label.app.web import main; main()"


def serve(
    bundles: Sequence[str],
    *,
    studies: str,
    structures: Sequence[str] = (),
    sam: str | None = None,
    app: Path,
    environment: Path,
    port: int,
) -> NoReturn:
    """Copy the bundles into the app and become its server, on this machine's loopback address only."""
    python, app = python_of(environment), app.resolve()
    if not is_address(studies) and not Path(studies).is_dir():
        raise InputError(f"{studies}: there is no such folder of images.")
    names = _checked_names(structures)
    if not (bundles or names or (app / "model" / NEW_MODEL).is_dir()):
        names = [] if is_address(studies) else recorded_structures(Path(studies))
        if not names:
            raise InputError("Name a bundle to serve, or what you will label: `--structures lesion`.")
    sources = [find_bundle(bundle).resolve() for bundle in bundles or [NEW_MODELS_METHOD]]
    titles = map(_title, sources) if bundles else [NEW_MODEL]
    copies = [
        _add_bundle(source, app / "model" / title, names)
        for source, title in zip(sources, titles, strict=True)
    ]
    write_text(app / "server" / "main.py", MAIN)
    (app / "server" / "logs").mkdir(exist_ok=True)
    programs = [str(python.parent), sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    settings = {
        "MONAI_LABEL_APP_DIR": str(app / "server"),
        "MONAI_LABEL_APP_CONF": json.dumps({"bundles": list(map(str, copies)), "sam": sam}),
        "MONAI_LABEL_STUDIES": studies.rstrip("/") if is_address(studies) else str(Path(studies).resolve()),
        "MONAI_LABEL_DICOMWEB_CACHE_PATH": str(app / "archives"),
        "MONAI_LABEL_SERVER_PORT": str(port),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PATH": os.pathsep.join(programs),  # for dcmqi
        "PYTHONPATH": str(app / "server"),
        "PYTHONSAFEPATH": "1",
    }
    os.execve(python, [str(python), "-c", START], os.environ | settings)


def is_address(studies: str) -> bool:
    return studies.startswith(("http://", "https://"))


def _checked_names(structures: Sequence[str]) -> list[str]:
    names = [structure_name(name) for text in structures for name in text.split(",") if name]
    if len(set(names)) < len(names) or {BACKGROUND, IGNORE} & set(names):
        raise InputError(f"`--structures` takes different names, and neither {BACKGROUND} nor {IGNORE}.")
    return names


def _title(source: Path) -> str:
    name = re.sub(r"[^\w-]+", "_", source.parent.name if source.name == "bundle" else source.name)
    if name == PROMPTS:
        raise InputError(f"{source}: the app has a model named {PROMPTS} already. Rename the folder.")
    return name


def _add_bundle(source: Path, copy: Path, structures: list[str]) -> Path:
    """The app's copy is the one that learns from new labels, so it is never replaced."""
    weights = source / "models" / "model.pt"
    if not copy.exists():
        export(source, copy)
    elif weights.exists() and not any(filecmp.cmp(weights, own, shallow=False) for own in copy.rglob("*.pt")):
        raise InputError(f"{copy} is another bundle than {source}. Name a new folder with `--app`.")
    served = ServedBundle(copy)
    if structures and structures != served.structures:
        if served.version:
            raise InputError(
                f"{copy} has learned {', '.join(served.structures)}. For other structures, start without a "
                "trained bundle, and name a new folder with `--app`."
            )
        rewrite_config(copy / "configs" / "inference.yaml", {"structures": structures})
    return copy
