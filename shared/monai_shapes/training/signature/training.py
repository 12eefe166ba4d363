"""`run training` of the hbsn_signature bundle."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.inferers import Inferer
from torch import Tensor

from ...bundle.checks import refuse_mistakes
from ...bundle.config import Config
from ...bundle.export import copy_without_weights
from ...bundle.freezing import describe, frozen_network, rewrite_config
from ...bundle.options import TrainingOptions
from ...bundle.settings import repeating_command, run_settings
from ...errors import InputError
from ...files import atomic_folder
from ...networks.tensors import portable_weights, save_tensors
from ...run_folder.records import new_record
from ...run_folder.run import Run
from ..fold import FoldTraining


class FieldInferer(Inferer):
    """Stops HBSN before its post-STN, which the loss of eq. 13 applies to both sides."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return network.field(inputs)


def train_signature_network(config: Config) -> None:
    """Train one HBSN, or go on from where the same command stopped, and write it as a bundle."""
    refuse_mistakes(config, TrainingOptions)
    parser = config.parser()
    if parser.get_parsed_content("dataset_dir") is not None:
        raise InputError("HBSN trains on generated shapes. Leave `dataset_dir` out.")
    run = Run(Path(parser.get_parsed_content("output_dir")))
    training = FoldTraining(parser, run.folder, title="HBSN")
    command, settings = repeating_command(config, "training"), run_settings(config, parser)
    hardware = {"device": str(parser.get_parsed_content("device")), "precision": "float32"}
    run.claim(new_record(bundle=config.name, command=command, settings=settings, **hardware))
    with run.holding("none"):
        training.resume()
        training.run()
        error_measure = training.history[-1]["val_hbs"]
        if not (run.folder / "bundle").exists():
            _write_bundle(run.folder / "bundle", config, parser, error_measure)
    print(f"\nL_HBS on unseen shapes: {error_measure:.4f}\nBundle: {run.folder / 'bundle'}")


def _write_bundle(bundle: Path, config: Config, parser: ConfigParser, error_measure: float) -> None:
    with atomic_folder(bundle) as new:
        copy_without_weights(config.bundle, new)
        save_tensors(portable_weights(parser.get_parsed_content("network_def")), new / "models" / "model.pt")
        network = frozen_network(parser)
        weights = "$str(@bundle_root) + '/models/model.pt'"
        rewrite_config(new / "configs" / "inference.yaml", {"network_def": network, "pretrained": weights})
        sentence = f"Predicts a mask's signature; L_HBS is {error_measure:.4f} on unseen generated shapes."
        describe(new, sentence, eval_metrics={"val_hbs": error_measure})
