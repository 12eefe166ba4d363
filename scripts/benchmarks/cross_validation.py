"""The share of a `compact` five-fold run that is not training steps, from Python's start to the report."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import monai.bundle
import psutil
from monai.engines import SupervisedTrainer

from monai_shapes.bundle.export import find_bundle

from .data import empty_cache
from .timing import Comparison, print_table


def cross_validation(data: Path, output: Path) -> list[Comparison]:
    """A step is the augmentation, both passes and the optimiser. The cache starts empty."""
    steps, step = [], SupervisedTrainer._iteration

    def timed_step(*args: object) -> dict:
        start = time.perf_counter()
        result = step(*args)
        float(result["loss"].detach())  # waits for the device
        steps.append(time.perf_counter() - start)
        return result

    config = find_bundle("conformal_unet") / "configs" / "train.yaml"
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{output.absolute() / 'mlflow.db'}"}
    with (
        empty_cache(),
        patch.object(SupervisedTrainer, "_iteration", timed_step),
        patch.dict("os.environ", store),
    ):
        monai.bundle.run(
            "training",
            config_file=str(config),
            dataset_dir=str(data),
            output_dir=str(output),
            preset="compact",
        )
    whole = time.time() - psutil.Process().create_time()
    outside = whole - sum(steps)
    return [
        Comparison(f"Five folds, {len(steps)} steps", whole),
        Comparison(f"Outside the steps: {outside / whole:.1%}", outside),
    ]


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--output_dir", type=Path, help="a new folder, to keep the run")
    args = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        print_table(cross_validation(args.data, args.output_dir or Path(scratch)))
