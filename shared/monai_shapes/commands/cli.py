"""The `monai-shapes` command. Each subcommand imports its own work, so that `--help` is instant."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import CalledProcessError

from platformdirs import user_data_path

from ..errors import InputError
from ..version import __version__


def _check(args: argparse.Namespace) -> None:
    from .check import check

    check(**_options(args))


def _download(args: argparse.Namespace) -> None:
    from ..data.download import download

    download(args.name, args.folder)


def _export(args: argparse.Namespace) -> None:
    from ..bundle.export import export

    print(f"Wrote {export(args.bundle, args.destination)}")


def _install_label(args: argparse.Namespace) -> None:
    from ..label.server import install_label

    install_label(args.environment)
    print(f"MONAI Label is in {args.environment}")


def _label(args: argparse.Namespace) -> None:
    from ..label.server import serve

    serve(**_options(args))


def _compare(args: argparse.Namespace) -> None:
    from ..reports.compare import compare

    print(compare(**_options(args)))


def _options(args: argparse.Namespace) -> dict:
    return {name: value for name, value in vars(args).items() if name != "run"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="monai-shapes",
        description="Tools around the bundles. Train and predict with `python -m monai.bundle run`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    check = commands.add_parser("check", help="describe a data set, list its problems and draw its folds")
    check.add_argument("dataset_dir", type=Path, metavar="DATA")
    check.add_argument("--output_dir", type=Path, help="where splits.csv and the contact sheet go")
    check.add_argument("--folds", type=int, default=5)
    check.add_argument("--split", choices=("grouped", "random"), default="grouped")
    check.add_argument("--split_seed", type=int, default=0)
    check.add_argument("--include_normal", action="store_true", help="keep BUSI's scans without a lesion")
    check.set_defaults(run=_check)

    download = commands.add_parser("download", help="fetch a public data set from its publisher")
    download.add_argument("name", metavar="NAME", help="busi, kvasir, isic or jsrt")
    download.add_argument("folder", type=Path, metavar="DIR")
    download.set_defaults(run=_download)

    export = commands.add_parser("export", help="write a self-contained copy of a bundle")
    export.add_argument("bundle", metavar="BUNDLE", help="a built-in bundle's name, a bundle or a run folder")
    export.add_argument("destination", type=Path, metavar="DIR", help="a new folder, or a .zip")
    export.set_defaults(run=_export)

    install_label = commands.add_parser("install-label", help="install MONAI Label in its own environment")
    install_label.set_defaults(run=_install_label)

    label = commands.add_parser("label", help="serve bundles in MONAI Label, on 127.0.0.1")
    label.add_argument("bundles", nargs="+", metavar="BUNDLE")
    label.add_argument("--studies", type=Path, required=True, metavar="DIR", help="the images to annotate")
    label.add_argument("--app", type=Path, default=Path("monai-label-app"), help="keeps the served bundles")
    label.add_argument("--port", type=int, default=8000)
    label.set_defaults(run=_label)
    for command in (install_label, label):
        command.add_argument("--environment", type=Path, default=user_data_path("monai-shapes") / "label")

    compare = commands.add_parser("compare", help="test whether runs differ from the first one")
    compare.add_argument("run_dirs", nargs="+", type=Path, metavar="RUN")
    compare.add_argument("--folds", nargs="+", type=int, help="only these folds")
    compare.add_argument("--structure", help="only this structure")
    compare.add_argument("--output_dir", type=Path, help="write a plot, CSV, Markdown and LaTeX here")
    compare.set_defaults(run=_compare)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    try:
        args.run(args)
    except (InputError, OSError, CalledProcessError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
