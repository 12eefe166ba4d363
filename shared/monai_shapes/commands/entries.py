"""What the configs' `run` ids call."""

import torch

from ..bundle.checks import refuse_mistakes
from ..bundle.options import InferenceOptions
from ..label.retraining import is_in_place, train_in_place
from ..networks.hardware import cpu_threads
from ..prediction.configured import fastest_evaluator
from ..training.cross_validation import CrossValidation
from ..training.evaluation import evaluate
from ..training.signature.training import train_signature_network
from .running import bundle_command


def run_training() -> None:
    with bundle_command("train.yaml") as config:
        if is_in_place(config):
            with cpu_threads(torch.get_num_threads()):
                train_in_place(config)
        else:
            CrossValidation(config).run_folds()


def run_inference() -> None:
    with bundle_command("inference.yaml") as config:
        refuse_mistakes(config, InferenceOptions)
        fastest_evaluator(config).run()


def run_evaluation() -> None:
    with bundle_command("evaluate.yaml") as config:
        evaluate(config)


def run_signature_training() -> None:
    with bundle_command("train.yaml") as config, cpu_threads(torch.get_num_threads()):
        train_signature_network(config)
