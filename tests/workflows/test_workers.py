from types import SimpleNamespace

import psutil
import pytest
import torch

from monai_shapes.bundle.config import Config
from monai_shapes.networks.hardware import cpu_threads
from monai_shapes.training.workers import thread_shares, worker_devices
from tests.commands import TRAIN


@pytest.mark.parametrize(
    ("threads", "folds", "workers", "expected"),
    [(2, 5, 2, [1, 1, 1, 1, 2]), (8, 5, 3, [2, 2, 2, 4, 4]), (8, 1, 1, [8]), (1, 3, 2, [1, 1, 1])],
)
def test_each_round_of_folds_shares_out_the_threads(threads, folds, workers, expected):
    assert thread_shares(threads, folds=folds, workers=workers) == expected


@pytest.mark.parametrize(
    ("options", "device", "threads", "gigabytes", "expected"),
    [
        ({}, "cpu", 16, 64, ["cpu"] * 2),
        ({}, "cpu", 1, 64, ["cpu"]),
        ({}, "cpu", 16, 8, ["cpu"]),
        ({"workers": 9}, "cpu", 16, 8, ["cpu"] * 5),
        ({"workers": 2, "train#handlers": [object()]}, "cpu", 16, 64, ["cpu"]),
        ({"loss#_target_": "__main__.Mine"}, "cpu", 16, 64, ["cpu"]),
        ({}, "cuda:0", 1, 8, ["cuda:0", "cuda:1", "cuda:2"]),
        ({"workers": 1}, "cuda:0", 16, 64, ["cuda:0"]),
        ({"device": "cuda:1"}, "cuda:1", 16, 64, ["cuda:1"]),
    ],
)
def test_workers_follow_the_machine(options, device, threads, gigabytes, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=gigabytes * 1e9))
    config = Config.read(TRAIN).updated(options)
    assert worker_devices(config, device, folds=5, batch_pixels=8 * 224**2) == expected


def test_a_folds_threads_are_given_back_after_a_failure():
    before = torch.get_num_threads()

    def fail():
        with cpu_threads(before + 1):
            raise ValueError(torch.get_num_threads())

    with pytest.raises(ValueError, match=str(before + 1)):
        fail()
    assert torch.get_num_threads() == before
