"""Scoring a trained bundle on labelled data that it was not trained on."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..bundle.checks import refuse_mistakes
from ..bundle.config import Config
from ..bundle.options import INCIDENTAL, DataOptions, EvaluationOptions, PredictionOptions
from ..bundle.settings import repeating_command
from ..bundle.weights import seen_among, weight_digest
from ..data.cases import LabelledData
from ..data.dataset import open_dataset
from ..data.folds import unsplit
from ..errors import InputError
from ..metrics.signature_distance import signature_distance
from ..prediction.configured import configured_evaluator
from ..reports.publishing import publish
from ..reports.summary import closing_text
from ..run_folder.records import describe_data, new_record
from ..run_folder.run import TEST_FOLDER, Run
from .scoring import Scoring, matching_channels


def evaluate(config: Config) -> None:
    """`run evaluation`. The network and its settings come from `inference.yaml`."""
    own = {name: value for name, value in config.content.items() if value is not None}
    inference = Config.read(config.file.with_name("inference.yaml")).updated(own)
    refuse_mistakes(
        config.updated({name: inference.content.get(name) for name in config.content}), EvaluationOptions
    )
    if "dataset_dir" not in own:
        raise InputError("Name the labelled data with `--dataset_dir`.")
    reading = {name: own[name] for name in DataOptions.model_fields if name in own}
    folder, command = reading.pop("output_dir"), repeating_command(config, "evaluation")
    data = open_dataset(**reading)
    for part, home in ((data, folder), (data.test, folder / TEST_FOLDER)):
        if part:
            print(f"\n{closing_text(score_bundle(inference, part, home, command=command))}")
            print(f"\nReport: {home / 'report.html'}")


def score_bundle(
    inference: Config, data: LabelledData, folder: Path, *, command: str, notes: Sequence[str] = ()
) -> dict[str, Any]:
    """Write a run folder with one fold, of exactly the masks that this config's inference writes."""
    evaluator, run, splits = configured_evaluator(inference), Run(folder), unsplit(data)
    predictor, started = evaluator.predictor(), time.perf_counter()
    matching_channels(predictor.structures, data)
    if seen := len(seen_among(data.cases, evaluator.files)):
        leak = (
            f"Leak: the bundle was trained on {seen} of these {len(data.cases)} images, and scores too high."
        )
        notes = [*notes, leak]
    settings = {name: inference.content[name] for name in PredictionOptions.model_fields.keys() - INCIDENTAL}
    settings |= {"image_size": predictor.plan.image_size, "window": predictor.plan.window}
    record = new_record(
        bundle=inference.name,
        command=command,
        settings=dict(sorted(settings.items())) | {"weights": weight_digest(evaluator.files)},
        data=describe_data(data, list(notes)),
        plan=asdict(predictor.plan),
    )
    run.claim(record, splits)
    with run.holding(0), run.lock():
        Scoring(data, splits, run, signature_distance).score_fold(0, predictor)
        run.finish(
            0, minutes=(time.perf_counter() - started) / 60, device=str(evaluator.device), precision="float32"
        )
        return publish(run)
