"""Every benchmark, each in a process of its own. Run it on a quiet machine."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder with busi/ and kvasir/")
data = parser.parse_args().data
ARGUMENTS = {"data": [data / "kvasir"], "shape_model": [data / "busi"]}
for name in ("training", "prediction", "data", "warp", "signature", "shape_model", "scoring"):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"scripts.benchmarks.{name}", *ARGUMENTS.get(name, [])], check=True)
