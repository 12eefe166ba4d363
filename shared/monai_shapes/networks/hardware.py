"""Devices, precision and several processes."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from monai.inferers import Inferer
from torch import Tensor, nn

from ..data.store import core_count

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
PARALLEL_ELEMENTS = 2**17  # PyTorch fills a smaller tensor on one thread.


def default_device() -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """By default glibc gives each large tensor back to the system, and each step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """PyTorch on this many threads, which sleep when they have no work.

    Spinning threads make two trainings on the same cores ten times as slow. OMP_WAIT_POLICY stops that, but
    is read when PyTorch loads. If it was not set, idle teams of threads are kept here, because GNU OpenMP
    also stops spinning when it manages more threads than there are cores.
    """
    before, done = torch.get_num_threads(), threading.Event()

    def keep_a_team() -> None:
        torch.ones(PARALLEL_ELEMENTS)
        done.wait()

    if count != before:
        torch.set_num_threads(count)
    if count > 1 and "OMP_WAIT_POLICY" not in os.environ:
        for _ in range(core_count() // (count - 1)):
            threading.Thread(target=keep_a_team, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        if count != before:
            torch.set_num_threads(before)


def training_precision(network: Any, device: str | torch.device, precision: str = "auto") -> str:
    """`auto` is bfloat16 where that is native, except that a CPU runs depthwise convolutions slower in it."""
    if precision != "auto":
        return precision
    device, layers = torch.device(device), list(network.modules()) if isinstance(network, nn.Module) else []
    if device.type == "cpu" and any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in layers):
        dense, convolving = (
            sum(layer.weight.numel() for layer in layers if isinstance(layer, kind))
            for kind in (nn.Linear, nn.Conv2d)
        )
        if convolving > dense:
            return "float32"
    return "bfloat16" if has_native_bfloat16(device) else "float32"


class MixedPrecisionInferer(Inferer):
    """Runs the network channels-last, in the `training_precision`. Losses get float32."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_mixed = training_precision(network, inputs.device, self.precision) == "bfloat16"
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=is_mixed):
            outputs = network(inputs.contiguous(memory_format=torch.channels_last), *args, **kwargs)
        return _in_float32(outputs)


def _in_float32(outputs: Any) -> Any:
    match outputs:
        case dict():
            return {name: _in_float32(value) for name, value in outputs.items()}
        case list() | tuple():
            return [_in_float32(value) for value in outputs]
        case Tensor(dtype=torch.bfloat16):
            return outputs.float()
    return outputs


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes that `torchrun` has started, if any."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    # The others wait while the first process scores a fold.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def wait_for_others() -> None:
    if dist.is_initialized():
        dist.barrier()
