"""Every benchmark, each in a process of its own, with its peak memory. Run it on a quiet machine."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .timing import peak_gigabytes


def benchmarks(data: Path, nnunet: Path, scratch: Path) -> list[list[object]]:
    """Each one's module and arguments, with the two long ones last."""
    return [
        ["training"],
        ["threads"],
        ["nnunet", data / "busi", nnunet, "--home", scratch],
        ["prediction", data / "busi", "--home", scratch],
        ["volumes"],
        ["data", data / "kvasir"],
        ["data", scratch / "generated", "--cases", 10_000, "--size", 160],
        ["warp"],
        ["signature"],
        ["shape_model", data / "busi"],
        ["scoring"],
        ["time_to_dice", data / "busi"],
        ["cross_validation", data / "busi"],
    ]


def run(name: object, *arguments: object) -> None:
    print(f"\n## {name}\n", flush=True)
    command = [sys.executable, "-m", f"scripts.benchmarks.{name}", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit(f"The {name} benchmark has failed.")
    print(f"\nPeak memory: {peak_gigabytes(usage):.1f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with busi/ and kvasir/")
    parser.add_argument("nnunet", type=Path, help="a virtual environment with nnunetv2")
    parser.add_argument("--skip", nargs="*", default=[], help="benchmarks to leave out")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        for benchmark in benchmarks(args.data, args.nnunet, Path(folder)):
            if benchmark[0] not in args.skip:
                run(*benchmark)
