"""`run evaluation`: scoring a trained bundle on other labelled data."""

import time
from dataclasses import replace
from pathlib import Path

from ..bundle.config import Config
from ..bundle.options import refuse_bad_values
from ..bundle.settings import repeating_command
from ..bundle.weights import seen_images, weight_digest, weight_files
from ..commands.running import bundle_command
from ..data.dataset import LabelledData, open_dataset
from ..data.folds import unsplit
from ..errors import InputError
from ..files import read_json
from ..prediction.torch_engine import load_members, member_probabilities
from ..reports.summary import closing_table
from ..run_folder.run import Run
from .scoring import MAIN_TABLE, Scoring


def run_evaluation() -> None:
    """Writes a run folder with one fold. The network and its settings come from `inference.yaml`."""
    with bundle_command("evaluate.yaml") as config:
        own = {name: value for name, value in config.content.items() if value is not None}
        parser = Config.read(config.file.with_name("inference.yaml")).updated(own).parser()
        refuse_bad_values(parser)
        option = parser.get_parsed_content
        files = weight_files(Path(option("bundle_root")), ensemble=option("ensemble"))
        if option("dataset_dir") is None:
            raise InputError("Name the labelled data with `--dataset_dir`.")
        found = open_dataset(
            option("dataset_dir"),
            size=option("image_size"),
            include_normal=option("include_normal"),
            window=option("window"),
        )
        data = replace(found, channels=option("channels"), window=option("window"))
        channels = _matching_channels(option("structures"), data)
        members, inferer = load_members(option("network_def"), files, option("device")), option("inferer")

        run, splits, started = Run(Path(option("output_dir"))), unsplit(data), time.perf_counter()
        names = ("ensemble", "flip_averaging", "image_size", "include_normal")
        run.claim(
            bundle=read_json(config.file.with_name("metadata.json"))["name"],
            command=repeating_command(config, "evaluation"),
            settings={name: option(name) for name in names} | {"weights": weight_digest(files)},
            data=data,
            splits=splits,
            notes=(leak := _leak_notes(files, data)),
        )
        with run.holding(0):
            Scoring(data, splits, run.folder, option("image_size"), option("device")).score_fold(
                0,
                lambda images: {
                    MAIN_TABLE: member_probabilities(members, inferer, images).mean(0)[:, channels]
                },
            )
            run.finish(0, minutes=(time.perf_counter() - started) / 60)
            summary = run.publish()
        print(
            "", closing_table(summary["scores"]), *leak, f"\nReport: {run.folder / 'report.html'}", sep="\n"
        )


def _matching_channels(structures: list[str], data: LabelledData) -> list[int]:
    """The network's channel for each of the data's structures. A lone structure may have any name."""
    if len(structures) == len(data.structures) == 1:
        return [0]
    if unknown := [name for name in data.structures if name not in structures]:
        raise InputError(
            f"{data.root} has masks of {', '.join(unknown)}; the bundle segments {', '.join(structures)}."
        )
    return [structures.index(name) for name in data.structures]


def _leak_notes(files: list[Path], data: LabelledData) -> tuple[str, ...]:
    seen = seen_images(files)
    count = sum(case.pixel_hash in seen for case in data.cases)
    note = f"Leak: the bundle was trained on {count} of these {len(data.cases)} images, and scores too high."
    return (note,) if count else ()
