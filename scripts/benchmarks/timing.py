"""Timing a piece of work beside its peer."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from resource import struct_rusage

# GNU OpenMP's default, which PyTorch keeps. It overrides OMP_WAIT_POLICY.
SPINNING = {"GOMP_SPINCOUNT": "300000"}


@dataclass(frozen=True)
class Comparison:
    """Seconds for the same work, by this project and by a peer."""

    work: str
    ours: float
    peer_name: str = ""
    peer: float | None = None

    def row(self) -> str:
        against = f"{self.peer:.4g} s | {self.peer / self.ours:.2f}x" if self.peer else " | "
        return f"| {self.work} | {self.ours:.4g} s | {self.peer_name} | {against} |"


def seconds(work: Callable[[], object], *, repeats: int = 5, warm_up: int = 1) -> float:
    """The median wall-clock time of `work`."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def peak_gigabytes(usage: struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def print_table(comparisons: Iterable[Comparison]) -> None:
    print("| Work | monai-shapes | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    for comparison in comparisons:
        print(comparison.row(), flush=True)
