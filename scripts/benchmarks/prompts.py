"""Prompts by a simulated annotator, over HTTP against the real server. It needs `install-label`.

The bundle learns from images of folds 0 and 1, and every score is of images from folds 2 to 4.
Any other `--name value` goes to `/train`, such as `--preset compact`.
"""

import argparse
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from monai_shapes import open_dataset
from monai_shapes.bundle.values import parse_text, typed_options
from tests.labelling import box_of, deepest_point, depths, dice, label_server

from .next_sample import pool_and_unseen

CLICKS, LOOSENESS = 3, 0.1


def corrected(
    ask: Callable[..., np.ndarray], truth: np.ndarray, clicks: int, prompt: dict
) -> Iterator[float]:
    """The Dice after the prompt, and after each further click, in the middle of the thickest mistake."""
    yield dice(mask := ask(**prompt) > 0, truth)
    for _ in range(clicks):
        mistakes = {"foreground": truth & ~mask, "background": mask & ~truth}
        if (mask != truth).any():
            worst = max(mistakes, key=lambda kind: depths(mistakes[kind]).max())
            prompt = prompt | {worst: [*prompt.get(worst, []), deepest_point(mistakes[worst])]}
        yield dice(mask := ask(**prompt) > 0, truth)


def first_prompts(truth: np.ndarray, seed: int) -> dict[str, dict[str, list]]:
    """One box holds all of a mask's objects. A loose one's sides lie up to a tenth further out."""
    box = np.array(box_of(truth))
    slack = np.random.default_rng(seed).uniform(0, LOOSENESS, 4) * np.tile(box[2:] - box[:2], 2)
    loose = (box + slack * [-1, -1, 1, 1]).round().tolist()
    return {
        "box": {"roi": box.tolist()},
        "loose box": {"roi": loose},
        "click": {"foreground": [deepest_point(truth)]},
    }


def measure(folder: Path, home: Path, images: int, labels: int, training: dict) -> None:
    pool, unseen = pool_and_unseen(data := open_dataset(folder))
    cases = {f"case_{row}": case for row, case in enumerate([*unseen[:images], *pool[:labels]])}
    (home / "studies").mkdir()
    for name, case in cases.items():
        shutil.copyfile(case.image, home / "studies" / f"{name}{case.image.suffix}")
    seconds, scores = [], []
    with label_server(home, "--studies", "studies", "--structures", "lesion") as client:
        client.next_sample("random")  # So that the server does not rank the images meanwhile.
        for name in list(cases)[images:]:
            client.submit(name, data.read_masks(cases[name])[0])
        if labels:
            client.train("segmentation", **training)
        server = psutil.Process(client.process.pid)

        def timed(name: str, **request: object) -> np.ndarray:
            start, used = time.perf_counter(), sum(server.cpu_times()[:2])
            mask = client.mask("prompts", name, **request)
            seconds.append((name, time.perf_counter() - start, sum(server.cpu_times()[:2]) - used))
            return mask

        for row, name in enumerate(list(cases)[:images]):
            truth = data.read_masks(cases[name])[0]
            # No bundle knows the structure `other`.
            for helper, label in [("SAM", "other"), ("SAM and bundle", "lesion")][: 1 + bool(labels)]:
                for kind, prompt in first_prompts(truth, row).items():
                    each = corrected(
                        partial(timed, name, label=label), truth, CLICKS * (kind == "box"), prompt
                    )
                    scores += [(kind, helper, clicks, score) for clicks, score in enumerate(each)]
    table = pd.DataFrame(scores, columns=["prompt", "model", "further clicks", "dice"])
    print(table.groupby(["prompt", "further clicks", "model"]).agg(["mean", "sem"]).round(3))
    times = pd.DataFrame(seconds, columns=["image", "seconds", "server's CPU seconds"])
    for is_embedded, own in times.groupby(times.pop("image").duplicated()):
        print("Later prompts" if is_embedded else "An image's first prompt")
        print(own.quantile([0.5, 0.95]).round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="a data set with one structure")
    parser.add_argument("--images", type=int, default=100, help="that are prompted")
    parser.add_argument("--labels", type=int, default=24, help="that the bundle learns from; 0 for no bundle")
    args, others = parser.parse_known_args()
    options = {name: parse_text(name, text) for name, text in typed_options(others).items()}
    with TemporaryDirectory() as scratch:
        measure(args.data, Path(scratch), args.images, args.labels, options)
