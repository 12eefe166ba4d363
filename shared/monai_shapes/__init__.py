"""Shape-aware 2D medical image segmentation with MONAI bundles."""

import sys
from pathlib import PurePath

from .version import __version__

# MONAI finds a short name only in a module that is loaded, so everything public is imported here.
# The `monai-shapes` command reads no config, and starts several seconds sooner without it.
if PurePath(sys.argv[0]).stem != "monai-shapes":
    from .data.dataset import open_dataset
    from .data.folds import assign_folds
    from .data.phantoms import write_phantoms
    from .errors import InputError
    from .geometry.conformal import conformal_points, conformal_warp
    from .geometry.landmarks import mask_landmarks
    from .geometry.reconstruction import shape_of_signature
    from .geometry.shape_model import fit_shape_model
    from .geometry.signature import contour_signature, harmonic_beltrami_signature
    from .losses.dice_bce import DiceBCELoss
    from .losses.hbsn_training import HBSNTrainingLoss
    from .losses.lhmcf import LHMCFLoss
    from .losses.shape import ExactHBSLoss, HBSNLoss
    from .losses.spgnet import SPGNetLoss
    from .losses.with_shape import WithShapeLoss
    from .metrics.signature_distance import signature_distance
    from .networks.hbsn import HBSN
    from .networks.hbsn_unet import HBSNUNet
    from .networks.lhmcf.network import LHMCFNet
    from .networks.pyramid_unet import PyramidUNet
    from .networks.segmenter import Segmenter
    from .networks.spgnet.network import SPGNet
    from .reports.lhmcf_pictures import lhmcf_pictures
    from .reports.signature_plot import plot_signature
    from .reports.spgnet_pictures import spgnet_pictures
    from .transforms.augmentation import BatchAugmentation
    from .transforms.conformal import RandConformal, RandConformald
    from .transforms.native import LabelMapd, LoadScand, NativeMasksd
    from .transforms.random_shape import RandShaped, fixed_shapes
    from .workflows.batches import (
        GridBatch,
        GridDataset,
        held_out_rows,
        masks_and_labels,
        shuffled_loader,
        training_rows,
    )
    from .workflows.config import bundle_folder
    from .workflows.ensemble import ProbabilityInferer
    from .workflows.evaluation import run_evaluation
    from .workflows.fold import prepare_network
    from .workflows.hardware import MixedPrecisionInferer, default_device
    from .workflows.inference import FolderEvaluator, image_datalist, run_inference
    from .workflows.prediction_writer import PredictionWriter
    from .workflows.schedule import ScheduleHandler, epochs_for, parameter_groups
    from .workflows.signature_inference import (
        LoadShaped,
        SignatureInferer,
        SignatureWriter,
        mask_datalist,
        run_signature_inference,
    )
    from .workflows.signature_optimizer import FilterMuon
    from .workflows.signature_training import FieldInferer, run_signature_training
    from .workflows.training import run_training
