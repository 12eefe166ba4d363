"""`run training` of the hbsn_signature bundle."""

from pathlib import Path
from typing import Any

from filelock import FileLock
from monai.bundle import ConfigParser
from monai.inferers import Inferer
from torch import Tensor

from ...bundle.config import Config
from ...bundle.export import copy_without_weights
from ...bundle.options import refuse_bad_values
from ...bundle.settings import run_settings
from ...bundle.weights import portable_weights, save_tensors
from ...commands.running import bundle_command
from ...errors import InputError
from ...files import atomic_folder, read_json, write_json
from ...run_folder.claims import changed_settings, refuse_folder, training_alone
from ..fold import FoldTraining
from ..trained_bundle import describe, frozen_network, rewrite_config


class FieldInferer(Inferer):
    """Stops HBSN before its post-STN, which the loss of eq. 13 applies to both sides."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return network.field(inputs)


def run_signature_training() -> None:
    """Train one HBSN, or go on from where the same command stopped, and write it as a bundle."""
    with bundle_command("train.yaml") as config:
        parser = config.parser()
        refuse_bad_values(parser)
        if parser.get_parsed_content("dataset_dir") is not None:
            raise InputError("HBSN trains on generated shapes. Leave `dataset_dir` out.")
        folder = Path(parser.get_parsed_content("output_dir"))
        training = FoldTraining(parser, folder, title="HBSN")
        folder.mkdir(parents=True, exist_ok=True)
        with training_alone(FileLock(folder / ".run.lock"), f"in {folder}"):
            _claim(folder, run_settings(config, parser))
            training.resume()
            training.run()
            error_measure = training.history[-1]["val_hbs"]
            if not (folder / "bundle").exists():
                _write_bundle(folder / "bundle", config, parser, error_measure)
        print(f"\nL_HBS on unseen shapes: {error_measure:.4f}\nBundle: {folder / 'bundle'}")


def _claim(folder: Path, settings: dict[str, Any]) -> None:
    """Start in an empty folder, or make sure that the run in it is this one."""
    record = folder / "settings.json"
    if record.is_file():
        refuse_folder(folder, changed_settings(read_json(record), settings))
    elif any(not path.name.startswith(".") for path in folder.iterdir()):
        refuse_folder(folder, ["it is not empty"])
    else:
        write_json(record, settings)


def _write_bundle(bundle: Path, config: Config, parser: ConfigParser, error_measure: float) -> None:
    with atomic_folder(bundle) as new:
        copy_without_weights(config.bundle, new)
        save_tensors(portable_weights(parser.get_parsed_content("network_def")), new / "models" / "model.pt")
        network = frozen_network(parser)
        weights = "$str(@bundle_root) + '/models/model.pt'"
        rewrite_config(new / "configs" / "inference.yaml", {"network_def": network, "pretrained": weights})
        sentence = f"Predicts a mask's signature; L_HBS is {error_measure:.4f} on unseen generated shapes."
        describe(new, sentence, eval_metrics={"val_hbs": error_measure})
