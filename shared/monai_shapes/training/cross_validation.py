"""`run training`: cross-validation, from the config to the run folder."""

import logging
import time
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import Tensor

from ..bundle.config import Config
from ..bundle.options import chosen_folds, refuse_bad_values
from ..bundle.settings import repeating_command, run_settings
from ..bundle.weights import (
    portable_weights,
    record_seen_images,
    save_tensors,
    seen_images,
    weight_digest,
    weight_files,
)
from ..commands.running import bundle_command
from ..data.dataset import LabelledData
from ..data.folds import unsplit
from ..errors import InputError
from ..files import atomic_path, read_json
from ..label.retraining import train_in_place
from ..networks.hardware import process_group, rank, wait_for_others
from ..networks.segmenter import Segmenter
from ..prediction.torch_engine import ProbabilityInferer
from ..reports.summary import closing_table
from ..run_folder.run import Run
from .batches import held_out_rows
from .fold import FoldTraining, without_validation
from .scoring import MAIN_TABLE, Scoring
from .tracking import Tracker
from .trained_bundle import write_trained_bundle

logger = logging.getLogger(__name__)


def run_training() -> None:
    """Cross-validate; or train once if the caller has supplied its own datalist, as MONAI Label does."""
    with bundle_command("train.yaml") as config:
        if isinstance(config.content["train"]["dataset"]["data"], list):
            train_in_place(config)
        else:
            CrossValidation(config).run_folds()


class CrossValidation:
    """Parses the config afresh for each fold, so that folds share the data and nothing else."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.parser = config.parser()
        refuse_bad_values(self.parser)
        self.folds = chosen_folds(self.option("fold"), self.option("folds"))
        self.run = Run(Path(self.option("output_dir")))
        self.data: LabelledData = self.option("data")
        self.inferer = ProbabilityInferer(
            flip_averaging=self.option("flip_averaging"), mirror=self.option("mirror")
        )
        self.source = (
            weight_files(self.option("init_from"), ensemble=False) if self.option("init_from") else []
        )
        self.is_scored = self.folds != ["none"]
        if self.is_scored:
            self._refuse_leak()
        self.splits = self.option("splits") if self.is_scored else unsplit(self.data)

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
                    summary = self.run.publish()
                    write_trained_bundle(self.run, summary, self.config, self.parser)
        print(f"\n{closing_table(summary['scores'])}\n")
        print(f"Report: {self.run.folder / 'report.html'}\nBundle: {self.run.folder / 'bundle'}")

    def _refuse_leak(self) -> None:
        seen = seen_images(self.source)
        if leaked := [case.image for case in self.data.cases if case.pixel_hash in seen]:
            raise InputError(
                f"{self.option('init_from')} was trained on {len(leaked)} of these images, such as "
                f"{leaked[0]}, so the folds would leak. Leave them out, drop `init_from`, or train without "
                "scores by `--fold none`."
            )

    def _claim(self) -> None:
        settings = run_settings(self.config, self.parser)
        self.run.claim(
            bundle=read_json(self.config.file.with_name("metadata.json"))["name"],
            command=repeating_command(self.config, "training"),
            settings=settings | {"cross_validation": self.is_scored, "init_from": weight_digest(self.source)},
            data=self.data,
            splits=self.splits,
        )

    def _train_fold(self, fold: int | str) -> None:
        wait_for_others()
        if fold in self.run.finished_folds():
            logger.info("Fold %s is finished already.", fold)
            return
        started, folder = time.perf_counter(), self.run.fold_folder(fold)
        config = self.config if self.is_scored else without_validation(self.config)
        values = {"fold": fold, "data": self.data, "splits": self.splits}
        if self.source or (folder / "checkpoint.pt").exists():
            values["pretrained"] = False
        parser = config.updated(values).parser()
        training = FoldTraining(parser, folder, title=f"Fold {fold}")
        earlier_seconds = training.resume()
        training.run()
        if rank() == 0:
            self._save_weights(parser, folder / "model.pt")
            if isinstance(fold, int):
                self._score(parser, fold)
            self.run.finish(fold, minutes=(earlier_seconds + time.perf_counter() - started) / 60)
            training.checkpoint.unlink()

    def _save_weights(self, parser: ConfigParser, path: Path) -> None:
        rows = parser.get_parsed_content("train#dataset#data")
        record_seen_images(path, {self.data.cases[row].pixel_hash for row in rows} | seen_images(self.source))
        save_tensors(portable_weights(parser.get_parsed_content("network_def")), path)

    def _score(self, parser: ConfigParser, fold: int) -> None:
        network = parser.get_parsed_content("network_def").eval()

        def predict(images: Tensor) -> dict[str, Tensor]:
            readouts = network.readouts(images) if isinstance(network, Segmenter) else {}
            others = {f"{MAIN_TABLE}_{name}": logits.sigmoid() for name, logits in readouts.items()}
            return {MAIN_TABLE: self.inferer(images, network)} | others

        scoring = Scoring(
            self.data, self.splits, self.run.folder, self.option("image_size"), self.option("device")
        )
        scoring.score_fold(fold, predict)
        if illustrate := self.option("illustrate"):
            with torch.no_grad():
                figures = illustrate(network, scoring.images(held_out_rows(self.splits, fold)[:4]))
            for title, figure in figures.items():
                with atomic_path(self.run.fold_folder(fold) / "pictures" / f"{title}.png") as partial:
                    figure.savefig(partial)
