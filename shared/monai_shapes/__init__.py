"""Shape-aware 2D medical image segmentation with MONAI bundles."""

import sys
from pathlib import PurePath

from .version import __version__

# MONAI finds a short name only in a module that is loaded, so everything public is imported here.
# The `monai-shapes` command reads no config, and starts several seconds sooner without it.
if PurePath(sys.argv[0]).stem != "monai-shapes":
    from .bundle.config import bundle_folder
    from .commands.signatures import (
        LoadShaped,
        SignatureInferer,
        SignatureWriter,
        mask_datalist,
        run_signature_inference,
    )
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
    from .networks.hardware import MixedPrecisionInferer, default_device
    from .networks.hbsn import HBSN
    from .networks.hbsn_unet import HBSNUNet
    from .networks.lhmcf.network import LHMCFNet
    from .networks.pyramid_unet import PyramidUNet
    from .networks.segmenter import Segmenter
    from .networks.spgnet.network import SPGNet
    from .prediction.folder import FolderEvaluator, image_datalist, run_inference
    from .prediction.torch_engine import ProbabilityInferer
    from .prediction.writer import PredictionWriter
    from .reports.lhmcf_pictures import lhmcf_pictures
    from .reports.signature_plot import plot_signature
    from .reports.spgnet_pictures import spgnet_pictures
    from .training.batches import (
        GridBatch,
        GridDataset,
        held_out_rows,
        masks_and_labels,
        shuffled_loader,
        training_rows,
    )
    from .training.cross_validation import run_training
    from .training.evaluation import run_evaluation
    from .training.fold import prepare_network
    from .training.schedule import ScheduleHandler, epochs_for, parameter_groups
    from .training.signature.optimizer import FilterMuon
    from .training.signature.training import FieldInferer, run_signature_training
    from .transforms.augmentation import BatchAugmentation
    from .transforms.conformal import RandConformal, RandConformald
    from .transforms.native import LabelMapd, LoadScand, NativeMasksd
    from .transforms.random_shape import RandShaped, fixed_shapes
