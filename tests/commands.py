"""Running the product's real commands."""

import os
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import monai.bundle
import numpy as np
import psutil
import requests
from PIL import Image

from monai_shapes import InputError
from monai_shapes.errors import telling_cause

REPOSITORY = Path(__file__).parents[1]
BUNDLES = REPOSITORY / "bundles"
SEGMENTERS = ["conformal_unet", "hbsn_unet", "spgnet", "lhmcf_net"]
TRAIN = BUNDLES / "conformal_unet" / "configs" / "train.yaml"
CLI = Path(sys.executable).with_name("monai-shapes")
TINY = {
    "encoder": "test_resnet",
    "pretrained": False,
    "image_size": 64,
    "batch_size": 4,
    "lr": 0.01,
    "folds": 3,
}


def bundle_command(run_id, config, *, launcher=(sys.executable,), **options):
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return [*map(str, launcher), "-m", "monai.bundle", "run", run_id, "--config_file", str(config), *flags]


def shell(command, cwd, *, check=True, **environment):
    """Run a command, with both streams in `stdout`."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert not check or result.returncode == 0, result.stdout
    return result


def run_here(run_id, config, cwd, **options):
    """The same as the command, without the cost of a new process."""
    options = {name: str(value) if isinstance(value, Path) else value for name, value in options.items()}
    try:
        with chdir(cwd):
            monai.bundle.run(
                run_id, config_file=config if isinstance(config, list) else str(config), **options
            )
    except RuntimeError as error:
        cause = error
        while (
            cause and type(cause).__name__ != "InputError"
        ):  # A bundle's copy of the class is another class.
            cause = cause.__cause__
        raise (InputError(str(cause)) if cause else telling_cause(error)) from error


def read_mask(path):
    return np.array(Image.open(path)) > 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005 if seconds <= 300 else 0.5)
    return result


def kill_with_children(process):
    if process.poll() is None:
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            member.kill()
    process.wait()


@contextmanager
def server(command, cwd, health, **environment):
    """A server that answers at the URL `health`, for the length of the block."""
    log = Path(cwd, "server.log")
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=cwd, env=os.environ | environment, stdout=file, stderr=file)

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return requests.get(health, timeout=60).ok
        except requests.ConnectionError:
            return False

    try:
        wait_until(answers, seconds=600)
        yield process
    finally:
        kill_with_children(process)
