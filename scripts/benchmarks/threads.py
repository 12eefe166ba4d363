"""A training step alone and beside a second training, on sleeping threads and on spinning ones."""

import multiprocessing
import os
import time
from contextlib import nullcontext
from unittest.mock import patch

from .timing import SPINNING, Comparison, print_table

SECONDS = 5


def train(sleeping: bool, is_second: bool, together, results) -> None:
    """The first process times its steps alone, and then together with the second."""
    import torch

    from monai_shapes.networks.hardware import cpu_threads, keep_freed_memory
    from monai_shapes.networks.pyramid_unet import PyramidUNet

    keep_freed_memory()
    network = PyramidUNet(in_channels=1, out_channels=1, pretrained=False).to(
        memory_format=torch.channels_last
    )
    images = torch.rand(8, 1, 160, 160)

    def step_seconds(length: float) -> float:
        start, steps = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < length:
            network(images).mean().backward()
            steps += 1
        return spent / steps

    with cpu_threads(torch.get_num_threads()) if sleeping else nullcontext():
        step_seconds(0.1)
        together.wait()
        alone = None if is_second else step_seconds(SECONDS)
        together.wait()
        shared = step_seconds(SECONDS)
    if not is_second:
        results.put((alone, shared))


def steps(*, sleeping: bool) -> tuple[float, float]:
    context = multiprocessing.get_context("spawn")
    together, results = context.Barrier(2), context.SimpleQueue()
    processes = [context.Process(target=train, args=(sleeping, i, together, results)) for i in (False, True)]
    with patch.dict(os.environ, {} if sleeping else SPINNING):
        for process in processes:
            process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0
    return results.get()


if __name__ == "__main__":
    titles = ("A step of `compact`, alone", "Beside a second training")
    rows = zip(titles, steps(sleeping=True), steps(sleeping=False), strict=True)
    print_table(Comparison(title, ours, "spinning threads", peer) for title, ours, peer in rows)
