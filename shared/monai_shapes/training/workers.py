"""Folds side by side: on shares of the CPU's cores, or on a GPU each.

A worker is one more job on the same run folder. All take folds by its locks, so they need no messages.
"""

import json
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
import torch

from ..bundle.config import Config
from ..bundle.export import PACKAGE

logger = logging.getLogger(__name__)

USUAL_CPU_WORKERS = 2
# Generous bounds on a training's memory: the libraries, and the activations for each pixel of a batch.
BYTES_A_PROCESS, BYTES_A_PIXEL = 1.5e9, 8e3
# Not `multiprocessing`, which would run the caller's script again. It ends when the command dies.
WORKER = """
import importlib, os, pickle, sys, threading
sys.path[:], command, package, arguments = pickle.load(sys.stdin.buffer)
import psutil
command = psutil.Process(command)
threading.Thread(target=lambda: (command.wait(), os._exit(1)), daemon=True).start()
importlib.import_module(f"{package}.training.cross_validation").work(*arguments)
os._exit(0)
"""


def worker_devices(config: Config, device: str, *, folds: int, batch_pixels: int) -> list[str]:
    """A device for each process that trains, this one first."""
    if not _is_portable(config):
        return [device]
    wanted = config.given("workers")
    if torch.device(device).type == "cpu":
        room = int(psutil.virtual_memory().total / (BYTES_A_PROCESS + BYTES_A_PIXEL * batch_pixels))
        devices = [device] * (wanted or max(1, min(USUAL_CPU_WORKERS, torch.get_num_threads(), room)))
    elif config.given("device"):
        devices = [device] * (wanted or 1)
    else:
        cards = torch.cuda.device_count()
        devices = [f"cuda:{index % cards}" for index in range(wanted or cards)]
    return devices[:folds]


def thread_shares(threads: int, *, folds: int, workers: int) -> list[int]:
    """Each fold's threads. The last round has more, if it has fewer folds.

    They decide the order of sums, so they must not depend on which folds are finished already.
    """
    in_full_rounds = folds - folds % workers
    return [max(1, threads // (workers if i < in_full_rounds else folds % workers)) for i in range(folds)]


@contextmanager
def workers(config: Config, devices: Sequence[str], threads: dict[Any, int]) -> Iterator[None]:
    """One on each of the devices. The block ends when they have; a failure in it stops them."""
    environment = {"OMP_WAIT_POLICY": "passive"} | os.environ
    with ExitStack() as stack:
        started = []
        for device in devices:
            process: Any = subprocess.Popen(
                [sys.executable, "-P", "-c", WORKER],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            started.append(stack.enter_context(process))
            stack.callback(process.kill)
            with suppress(OSError):  # Its exit status tells.
                pickle.dump(
                    (sys.path, os.getpid(), PACKAGE, (config.content, config.file, device, threads)),
                    process.stdin,
                )
        yield
        for status in filter(None, [process.wait() for process in started]):
            logger.warning("A worker stopped with status %d. This process takes up its folds.", status)


def _is_portable(config: Config) -> bool:
    """A caller's own objects, such as a handler that collects values, work in this process alone."""
    try:
        return '"__main__.' not in json.dumps(config.content, default=os.fspath)
    except TypeError:
        return False
