"""The `monai-shapes` command. Each subcommand imports its own work, so that `--help` is instant."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

from ..errors import InputError
from ..version import __version__
from .label import add_label_commands
from .terminal import escape_what_cannot_be_printed

OPTION_MODELS = {
    "check": "CheckOptions",
    "train": "TrainingOptions",
    "predict": "InferenceOptions",
    "score": "ScoreOptions",
    "measure": "MeasureOptions",
}


def _check(args: argparse.Namespace) -> None:
    from ..bundle.options import CheckOptions, check_values
    from .check import check

    check_values(CheckOptions, options := _typed_options(args))
    check(**options)


def _score(args: argparse.Namespace) -> None:
    from .score import score

    score(vars(args).pop("predictions"), **_typed_options(args))


def _measure(args: argparse.Namespace) -> None:
    from .measure import measure

    measure(vars(args).pop("masks_dir"), **_typed_options(args))


def _train(args: argparse.Namespace) -> None:
    from ..bundle.values import parse_text
    from .train import train

    logging.getLogger("ignite").setLevel(logging.CRITICAL)
    typed = {"dataset_dir": "None"} | _options(args)
    train(bundle=typed.pop("bundle"), **{name: parse_text(name, text) for name, text in typed.items()})


def _predict(args: argparse.Namespace) -> None:
    gc.disable()  # Imports make no garbage, and this command is mostly imports.
    from .predict import predict

    gc.freeze()
    gc.enable()
    predict(vars(args).pop("bundle"), **_typed_options(args))


def _download(args: argparse.Namespace) -> None:
    from ..data.download import download

    download(args.name, args.folder)


def _export(args: argparse.Namespace) -> None:
    from ..bundle.export import export

    print(f"Wrote {export(args.bundle, args.destination)}")


def _compare(args: argparse.Namespace) -> None:
    from ..reports.compare import compare

    print(compare(**_options(args)))


def _options(args: argparse.Namespace) -> dict:
    return {name: value for name, value in vars(args).items() if name != "run"}


def _typed_options(args: argparse.Namespace) -> dict:
    from ..bundle.values import as_meant, parse_text

    return {name: as_meant(name, parse_text(name, text)) for name, text in _options(args).items()}


def _add_options(parser: argparse.ArgumentParser, command: str) -> None:
    from ..bundle import options

    model = getattr(options, OPTION_MODELS[command])
    for name, field in model.model_fields.items():
        if name not in ("dataset_dir", "bundle_root", "in_place"):
            default = options.default_in_words(model, name)
            help = f"{field.description}{f' (default: {default})' if default else ''}"
            _add_option(parser, f"--{name}", help)


def _add_option(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="?", const="True", default=argparse.SUPPRESS, metavar="X", help=help)


def _accept_any_option(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """The bundle's config checks these. If they stayed unknown here, a value would pass for a positional."""
    for flag in (word.partition("=")[0] for word in arguments if word.startswith("--") and word != "--"):
        with suppress(argparse.ArgumentError):  # It is known already.
            _add_option(parser, flag, argparse.SUPPRESS)


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    command = next(iter(arguments), None)
    parser = argparse.ArgumentParser(
        prog="monai-shapes",
        description="Shape-aware 2D medical image segmentation.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    check = commands.add_parser("check", help="describe a data set, list its problems and draw its folds")
    check.add_argument("dataset_dir", metavar="DATA")
    check.set_defaults(run=_check)

    train = commands.add_parser(
        "train",
        help="cross-validate, and write a report and a trained bundle",
        epilog="A bundle's own options and nested ids, such as --optimizer#weight_decay, work too.",
        allow_abbrev=False,
    )
    train.add_argument("dataset_dir", nargs="?", default=argparse.SUPPRESS, metavar="DATA")
    train.add_argument("--bundle", default="conformal_unet", help="a built-in bundle's name, or a bundle")
    train.set_defaults(run=_train)

    predict = commands.add_parser("predict", help="write masks and measurements", allow_abbrev=False)
    predict.add_argument("bundle", metavar="BUNDLE", help="a run folder, a bundle or its zip")
    predict.add_argument("dataset_dir", metavar="IMAGES", help="a folder of images, or one image")
    predict.set_defaults(run=_predict)

    score = commands.add_parser("score", help="score another tool's masks, as a run that compare takes")
    score.add_argument("predictions", metavar="PREDICTIONS", help="masks that are named after their images")
    score.add_argument("dataset_dir", metavar="DATA", help="the images and their true masks")
    score.set_defaults(run=_score)

    measure = commands.add_parser("measure", help="measure masks, and find the odd shapes among them")
    measure.add_argument("masks_dir", metavar="MASKS", help="masks, a run folder or a labelled data set")
    measure.set_defaults(run=_measure)
    if command in OPTION_MODELS:
        _add_options(commands.choices[command], command)
    for open_ended in (train, predict):
        _accept_any_option(open_ended, arguments)

    download = commands.add_parser("download", help="fetch a public data set from its publisher")
    download.add_argument("name", metavar="NAME", help="busi, kvasir, isic or jsrt")
    download.add_argument("folder", type=Path, metavar="DIR")
    download.set_defaults(run=_download)

    export = commands.add_parser("export", help="write a self-contained copy of a bundle")
    export.add_argument("bundle", metavar="BUNDLE", help="a built-in bundle's name, a bundle or a run folder")
    export.add_argument("destination", type=Path, metavar="DIR", help="a new folder, or a .zip")
    export.set_defaults(run=_export)

    add_label_commands(commands)

    compare = commands.add_parser("compare", help="test whether runs differ from the first one")
    compare.add_argument("run_dirs", nargs="+", type=Path, metavar="RUN")
    compare.add_argument("--folds", nargs="+", type=int, help="only these folds")
    compare.add_argument("--structure", help="only this structure")
    compare.add_argument("--output_dir", type=Path, help="write a plot, CSV, Markdown and LaTeX here")
    compare.set_defaults(run=_compare)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    escape_what_cannot_be_printed()
    args = _parser(arguments).parse_args(arguments)
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # PyTorch reads it as it loads; see `cpu_threads`.
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__name__.partition(".")[0]).setLevel(logging.INFO)
    try:
        args.run(args)
    except (InputError, OSError, CalledProcessError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
