"""Cross-validation, from the config to the run folder."""

import logging
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from monai.bundle import ConfigParser
from torch import Tensor

from ..bundle.checks import refuse_mistakes
from ..bundle.config import Config
from ..bundle.export import find_bundle
from ..bundle.options import TrainingOptions
from ..bundle.settings import repeating_command, run_settings
from ..bundle.weights import record_seen_images, seen_among, seen_images, weight_digest, weight_files
from ..data.cases import LabelledData
from ..data.folds import leak_notes, unsplit
from ..data.plan import Plan
from ..errors import InputError
from ..files import atomic_path
from ..metrics.signature_distance import signature_distance
from ..networks.hardware import process_group, rank, training_precision, wait_for_others
from ..networks.segmenter import Segmenter
from ..networks.tensors import portable_weights, save_tensors
from ..prediction.predictor import Predictor
from ..prediction.torch_engine import ProbabilityInferer, TorchEngine
from ..reports.publishing import publish
from ..reports.summary import closing_table, closing_text
from ..run_folder.records import describe_data, new_record
from ..run_folder.run import Run, read_summary
from ..version import FORMAT_VERSION
from .batches import held_out_rows, training_rows
from .evaluation import TEST_FOLDER, score_bundle
from .fold import FoldTraining, without_validation
from .recipe import settled, shape_notes
from .scoring import Scoring
from .tracking import Tracker, tracking_uri
from .trained_bundle import write_trained_bundle

logger = logging.getLogger(__name__)


class CrossValidation:
    """Parses the config afresh for each fold, so that folds share the data and the plan, and nothing else."""

    def __init__(self, given: Config) -> None:
        refuse_mistakes(given, TrainingOptions)
        tracking_uri()
        self.given, self.run = given, Run(Path(given.build("output_dir")))
        self.every_fold, self.folds = _chosen_folds(*map(given.build, ("fold", "folds", "split")))
        self.stored = self.run.record if self.run.has_begun() and "plan" in self.run.record else {}
        self.config = settled(given, self.stored)
        self.parser = self.config.parser()
        self.data: LabelledData = self.option("data")
        self.plan: Plan = self.option("plan")
        self.inferer = ProbabilityInferer(
            flip_averaging=self.option("flip_averaging"), mirror=self.option("mirror")
        )
        source = self.option("init_from")
        self.source = weight_files(find_bundle(source), ensemble=False) if source else []
        self.is_scored = self.folds != ["none"]
        if self.is_scored:
            self._refuse_leak()
        self.splits = self._splits()
        for fold in self.every_fold:
            training_rows(self.splits, fold, cases=self.config.given("train_cases"))  # It may refuse.

    def option(self, name: str) -> Any:
        return self.parser.get_parsed_content(name)

    def run_folds(self) -> None:
        with process_group(torch.device(self.option("device"))):
            if rank() > 0:
                for fold in self.folds:
                    self._train_fold(fold)
                return
            self._claim()
            # The locator's one search must not meet the imports of the tracker's thread.
            self.config.locator.get_component_module_name("")
            with Tracker(self.run, self.folds, upload_pictures=self.option("upload_pictures")):
                for fold in self.folds:
                    with self.run.holding(fold):
                        self._train_fold(fold)
                with self.run.lock():
                    summary = publish(self.run)
                    write_trained_bundle(self.run, summary, self.given, self.parser)
                    on_test_part = self._score_test_part()
        print(f"\n{closing_text(summary)}\n{on_test_part}")
        print(f"Report: {self.run.folder / 'report.html'}\nBundle: {self.run.folder / 'bundle'}")

    def _splits(self) -> pd.DataFrame:
        """A run that an earlier release began keeps its folds, though this one may find other groups."""
        if self.stored and self.stored["first_format"] < FORMAT_VERSION:
            return self.run.splits
        return self.option("splits") if self.is_scored else unsplit(self.data)

    def _refuse_leak(self) -> None:
        if leaked := seen_among(self.data.cases, self.source):
            raise InputError(
                f"{self.option('init_from')} was trained on {len(leaked)} of these images, such as "
                f"{leaked[0].image}, which is data leakage. Leave them out, drop `init_from`, or train "
                "without scores by `--fold none`."
            )

    def _claim(self) -> None:
        notes = [*leak_notes(self.data, self.splits), *shape_notes(self.config, may_refuse=not self.stored)]
        settings = run_settings(self.given, self.parser)
        record = new_record(
            bundle=self.config.name,
            command=repeating_command(self.given, "training"),
            settings=settings | {"cross_validation": self.is_scored, "init_from": weight_digest(self.source)},
            data=describe_data(self.data, notes),
            plan=asdict(self.plan),
        )
        self.run.claim(record, self.splits)
        length = f"Length: {self.option('epochs')} epochs of the `{self.option('preset')}` preset."
        logger.info("\n  ".join(["The plan:", *self.plan.reasons, length]))
        for note in notes:
            logger.warning(note)

    def _train_fold(self, fold: int | str) -> None:
        wait_for_others()
        if fold in (finished := self.run.finished_folds()):
            logger.info("Fold %s is finished already.", fold)
            return
        started, folder = time.perf_counter(), self.run.fold_folder(fold)
        is_scored = bool(held_out_rows(self.splits, fold))
        values: dict[str, Any] = {"fold": fold, "splits": self.splits}
        if self.source or (folder / "checkpoint.pt").exists():
            values["pretrained"] = False
        parser = (self.config if is_scored else without_validation(self.config)).updated(values).parser()
        left = len(set(self.folds).difference(finished))
        training = FoldTraining(parser, folder, title=f"Fold {fold}", folds_left=left)
        earlier_seconds = training.resume()
        training.run()
        if rank() == 0:
            self._save_weights(parser, folder / "model.pt")
            if is_scored:
                self._score(parser, int(fold))
            self.run.finish(
                fold,
                minutes=(earlier_seconds + time.perf_counter() - started) / 60,
                device=str(device := self.option("device")),
                precision=training_precision(
                    training.network, device, self.config.given("precision") or "auto"
                ),
            )
            training.checkpoint.unlink()

    def _save_weights(self, parser: ConfigParser, path: Path) -> None:
        cases = (self.data.cases[row] for row in parser.get_parsed_content("train#dataset#data"))
        record_seen_images(path, {case.facts.content_hash for case in cases} | seen_images(self.source))
        save_tensors(portable_weights(parser.get_parsed_content("network_def")), path)

    @torch.no_grad()
    def _score(self, parser: ConfigParser, fold: int) -> None:
        network, held_out = (parser.get_parsed_content(id) for id in ("network_def", "validate#dataset"))
        engine = TorchEngine([network.eval()], self.inferer, self.option("device"))
        examples = engine.images(
            torch.stack([held_out[i]["image"] for i in range(min(4, len(held_out)))]).numpy()
        )
        predictor = Predictor(engine=engine, plan=self.plan, structures=self.data.structures)
        readouts = {
            name: replace(predictor, engine=replace(engine, inferer=partial(_readout, name)))
            for name in (network.readouts(examples[:1]) if isinstance(network, Segmenter) else ())
        }
        Scoring(self.data, self.splits, self.run, signature_distance).score_fold(fold, predictor, readouts)
        for title, figure in (
            illustrate(network, examples) if (illustrate := self.option("illustrate")) else {}
        ).items():
            with atomic_path(self.run.fold_folder(fold) / "pictures" / f"{title}.png") as partial_file:
                figure.savefig(partial_file)

    def _score_test_part(self) -> str:
        """Once, and by the finished model: an earlier look would invite tuning on it."""
        if not self.data.test or self.run.finished_folds() != self.every_fold:
            return ""
        folder = self.run.folder / TEST_FOLDER
        if not (folder / "report.html").exists():
            inference = Config.read(self.run.folder / "bundle" / "configs" / "inference.yaml")
            score_bundle(
                inference.updated({"device": self.option("device")}),
                self.data.test,
                folder,
                command=self.run.record["command"],
                notes=leak_notes(self.data, self.splits),
            )
        return f"\nOn the data's own test part ({folder}):\n{closing_table(read_summary(folder)['scores'])}\n"


def _readout(name: str, images: Tensor, network: Segmenter) -> Tensor:
    return network.readouts(images)[name].sigmoid()


def _chosen_folds(fold: Any, folds: int, split: str) -> tuple[list[int | str], list[int | str]]:
    """All the run's folds, and those to train now; "none" stands for one model on everything."""
    if fold in ("none", None):
        return ["none"], ["none"]
    every: list[int | str] = [*range(1 if split == "given" else folds)]
    if fold != "all" and fold not in every:
        raise InputError(f"`fold` must be all, none or a number from 0 to {every[-1]}, not {fold!r}.")
    return every, every if fold == "all" else [fold]
