"""`monai-shapes install-label` and `monai-shapes label`. Each imports its own work."""

import argparse
import logging
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from ..errors import InputError

logger = logging.getLogger(__name__)


def add_label_commands(commands: Any) -> None:
    install = commands.add_parser(
        "install-label", help="install MONAI Label and SAM 2.1 in their own environment"
    )
    install.set_defaults(run=_install)

    label = commands.add_parser("label", help="label images in MONAI Label, on 127.0.0.1")
    label.add_argument("bundles", nargs="*", metavar="BUNDLE", help="to serve; without one, a new one learns")
    label.add_argument("--studies", required=True, metavar="DIR", help="the images, or a DICOMweb address")
    label.add_argument("--structures", nargs="+", default=[], metavar="NAME", help="what a new bundle learns")
    label.add_argument("--app", type=Path, default=Path("monai-label-app"), help="keeps the served bundles")
    label.add_argument("--port", type=int, default=8000)
    label.set_defaults(run=_label)
    for each in (install, label):
        each.add_argument("--sam", help="SAM 2.1's weights: a folder, or a name on the model hub")
        each.add_argument("--environment", type=Path, default=user_data_path("monai-shapes") / "label")


def _install(args: argparse.Namespace) -> None:
    from ..label.environment import install_label
    from ..label.prompts.sam import DEFAULT_SAM, sam_folder

    install_label(args.environment)
    try:
        sam_folder(args.sam or DEFAULT_SAM, download=True)
    except InputError as error:
        logger.warning("Everything but prompts will work. %s", error)
    print(f"MONAI Label is in {args.environment}")


def _label(args: argparse.Namespace) -> None:
    from ..label.server import serve

    serve(**{name: value for name, value in vars(args).items() if name != "run"})
