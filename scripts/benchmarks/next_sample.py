"""Which 50 images are best labelled: random ones, varied ones, or those that the model is least sure of.

They are chosen from folds 0 and 1, and every score is of images from folds 2 to 4. It needs no MONAI Label.
Any other `--name value` is an option of training, such as `--preset compact`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from monai_shapes import assign_folds, open_dataset
from monai_shapes.bundle.config import Config
from monai_shapes.bundle.export import export
from monai_shapes.bundle.values import parse_text, typed_options
from monai_shapes.data.cases import Case, LabelledData
from monai_shapes.label.retraining import retrain
from monai_shapes.label.sampling import appearance, uncertainty, varied_order
from monai_shapes.label.served import ServedBundle
from monai_shapes.prediction.predictor import Predictor
from tests.labelling import dice

BUDGET, POOL = 50, 250


def pool_and_unseen(data: LabelledData) -> tuple[list[Case], list[Case]]:
    """The cases of folds 0 and 1, and the others, both shuffled."""
    is_unseen = assign_folds(data)["fold"].to_numpy() >= 2
    order = np.random.default_rng(0).permutation(len(is_unseen))
    return [data.cases[i] for i in order[~is_unseen[order]]], [data.cases[i] for i in order[is_unseen[order]]]


@dataclass
class Annotator:
    data: LabelledData
    options: dict[str, Any]

    def trained_on(self, cases: Sequence[Case]) -> Predictor:
        """As the server trains a new bundle on submitted labels."""
        with TemporaryDirectory() as folder:
            items = [{"image": case.image, "label": Path(folder, f"{i}.png")} for i, case in enumerate(cases)]
            for case, item in zip(cases, items, strict=True):
                Image.fromarray(self.data.read_masks(case)[0].astype(np.uint8)).save(item["label"])
            bundle = export("conformal_unet", Path(folder, "bundle"))
            retrain(Config.read(bundle / "configs" / "train.yaml").with_options(self.options), items, [])
            return ServedBundle(bundle, self.options.get("device")).predictor()

    def choices(self, pool: list[Case], rounds: Sequence[int]) -> dict[str, list[Case]]:
        """`uncertain` starts varied, and trains whenever it has as many labels as one of the `rounds`."""
        looks = np.array([appearance(self.data.read_scan(case)) for case in pool])
        varied = [pool[row] for row in islice(varied_order(looks, looks[:0]), BUDGET)]
        chosen = varied[: rounds[0]]
        for count in [*rounds[1:], BUDGET]:
            model, rest = self.trained_on(chosen), [case for case in pool if case not in chosen]
            rest.sort(key=lambda case: -uncertainty(model, self.data.read_scan(case)))
            chosen = [*chosen, *rest][:count]
        return {"random": pool[:BUDGET], "varied": varied, "uncertain": chosen}

    def score(self, labelled: list[Case], unseen: list[Case]) -> float:
        model = self.trained_on(labelled)
        return np.mean([dice(model.predict(c.image).stack[0], self.data.read_masks(c)[0]) for c in unseen])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="a data set with one structure")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the pool and the training"
    )
    parser.add_argument("--rounds", type=int, nargs="+", default=[10, 20, 35], help="labels at each training")
    parser.add_argument("--scored", type=int, help="only this many of the unseen images")
    args, others = parser.parse_known_args()
    options = {name: parse_text(name, text) for name, text in typed_options(others).items()}
    candidates, unseen = pool_and_unseen(data := open_dataset(args.data))
    scores: dict[str, dict[int, float]] = {}
    for seed in args.seeds:
        annotator = Annotator(data, options | {"device": args.device, "seed": seed})
        pool = [candidates[row] for row in np.random.default_rng(seed).permutation(len(candidates))[:POOL]]
        for name, cases in annotator.choices(pool, args.rounds).items():
            scores.setdefault(name, {})[seed] = annotator.score(cases, unseen[: args.scored])
            print(f"RESULT {data.name}, seed {seed}, {name}: {scores[name][seed]:.4f}", flush=True)
    print(pd.DataFrame(scores).agg(["mean", "std"]).round(3))
