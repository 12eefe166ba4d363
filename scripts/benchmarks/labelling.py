"""Labelling from nothing, with a simulated annotator. Run it with the Python of MONAI Label's environment.

Images are labelled from folds 0 and 1, and every score is of images from folds 2 to 4.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from monai_shapes import assign_folds, open_dataset
from monai_shapes.bundle.config import Config
from monai_shapes.bundle.export import export
from monai_shapes.data.cases import Case, LabelledData
from monai_shapes.label.retraining import retrain
from monai_shapes.label.sampling import appearance, uncertainty, varied_order
from monai_shapes.label.served import ServedBundle
from monai_shapes.prediction.predictor import Predictor

SMALL_TRAINING = {"preset": "compact", "image_size": 96, "lr": 2e-3}
STEPS, BATCH = 120, 8
FIRST, BUDGET, POOL, SCORED = 20, 50, 250, 150


@dataclass
class Study:
    data: LabelledData
    pool: list[Case]
    unseen: list[Case]
    scratch: Path

    @classmethod
    def open(cls, folder: Path, scratch: Path) -> "Study":
        data = open_dataset(folder)
        folds = assign_folds(data)["fold"].to_numpy()
        order = np.random.default_rng(0).permutation(len(folds))
        pool, unseen = ([data.cases[row] for row in order if (folds[row] < 2) == own] for own in (True, False))
        return cls(data, pool, unseen, scratch)

    def truth(self, case: Case) -> np.ndarray:
        return self.data.read_masks(case)[0]

    def trained_on(self, cases: Sequence[Case], seed: int) -> Predictor:
        """As the server trains a new bundle on submitted labels."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            items = [{"image": case.image, "label": Path(folder, f"{case.name}.png")} for case in cases]
            for case, item in zip(cases, items, strict=True):
                Image.fromarray(self.truth(case).astype(np.uint8)).save(item["label"])
            bundle = export("conformal_unet", Path(folder, "bundle"))
            options = SMALL_TRAINING | {"seed": seed, "epochs": STEPS // (len(cases) // BATCH)}
            retrain(Config.read(bundle / "configs" / "train.yaml").with_options(options), items, [])
            return ServedBundle(bundle).predictor()


def dice(mask: np.ndarray, truth: np.ndarray) -> float:
    return 2 * np.count_nonzero(mask & truth) / (np.count_nonzero(mask) + np.count_nonzero(truth))


def choices(study: Study, seed: int) -> dict[str, list[Case]]:
    """The seed draws the pool of unlabelled images, the random choice and the training."""
    pool = [study.pool[row] for row in np.random.default_rng(seed).permutation(len(study.pool))[:POOL]]
    looks = np.array([appearance(study.data.read_scan(case)) for case in pool])
    varied = [pool[row] for row in islice(varied_order(looks, looks[:0]), BUDGET)]
    model, rest = study.trained_on(varied[:FIRST], seed), [case for case in pool if case not in varied[:FIRST]]
    rest.sort(key=lambda case: -uncertainty(model.predict(case.image).votes.probabilities))
    return {"random": pool[:BUDGET], "varied": varied, "uncertain": [*varied[:FIRST], *rest][:BUDGET]}


def compare_choices(study: Study, seeds: int) -> None:
    scores: dict[str, list[float]] = {}
    for seed in range(seeds):
        for name, cases in choices(study, seed).items():
            model = study.trained_on(cases, seed)
            each = [dice(model.predict(case.image).stack[0], study.truth(case)) for case in study.unseen[:SCORED]]
            scores.setdefault(name, []).append(float(np.mean(each)))
            print(f"{study.data.name}, seed {seed}, {name}: {scores[name][-1]:.3f}", flush=True)
    for name, own in scores.items():
        print(f"{study.data.name}, {name}: {np.mean(own):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["choice"])
    parser.add_argument("data", type=Path, help="a data set with one structure")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        compare_choices(Study.open(args.data, Path(scratch)), seeds=3)
