"""Each option's name, type, range, default and help, once.

The checks, `--help`, the configs' options, the manual's tables and a run's fingerprint all come from here.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError


def option(
    default: Any,
    help: str,
    *,
    otherwise: str | None = None,
    must_be: str | None = None,
    text: bool = False,
    private: bool = False,
    incidental: bool = False,
    **limits: Any,
) -> Any:
    """`otherwise` says what a config derives when the option is left out, and `must_be` words a refusal.

    `text` is taken exactly as typed. `private` may identify a patient or a machine, and stays out of
    bundles. `incidental` may change between the jobs of one run.
    """
    traits: dict[str, Any] = {
        "otherwise": otherwise,
        "must_be": must_be,
        "text": text,
        "private": private,
        "incidental": incidental,
    }
    return Field(default, description=help, json_schema_extra=traits, **limits)


def path(help: str, otherwise: str | None = None) -> Any:
    return option(None, help, otherwise=otherwise, must_be="a path", text=True, private=True, incidental=True)


def _ascending(window: list[float]) -> list[float]:
    if len(window) != 2 or window[0] >= window[1]:
        raise ValueError
    return window


class Options(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class DataOptions(Options):
    dataset_dir: Path | None = path("The images and masks", "phantoms")
    output_dir: Path | None = path("The folder for the results", "runs/<bundle>")
    labels: dict[str, Any] | None = option(
        None, 'Names and mask values, such as {"lesion": 1, "ignore": 255}', otherwise="by the data"
    )
    masks: str | None = option(
        None, "Which set of masks: a folder's name or a file name's ending", text=True, private=True
    )
    fill_outlines: bool | None = option(None, "Whether the masks are outlines of solid objects")
    group_by: str | None = option(
        None,
        "A regular expression on an image's relative path; its first group names the patient",
        text=True,
        private=True,
    )
    empty_slices: Literal["background", "unlabelled"] | None = option(
        None, "What a volume's or a loop's slices without a mask are: background or unlabelled"
    )
    first_frame: Literal[0, 1] | None = option(
        None, "Whether the numbers in the names of single frames' masks count from 0 or 1"
    )
    include_normal: bool = option(False, "Keep BUSI's scans without a lesion")


class SplitOptions(DataOptions):
    folds: int = option(5, "How many folds", ge=2)
    split: Literal["grouped", "random", "given"] = option(
        "grouped",
        "grouped keeps a patient in one fold; random allows data leakage; given follows the data's own",
    )
    split_seed: int = option(0, "Seeds the folds", ge=0)
    window: Annotated[list[float], AfterValidator(_ascending)] | None = option(
        None, "A fixed intensity window, such as [-160,240]", otherwise="by the plan", must_be="[low, high]"
    )


class CheckOptions(SplitOptions):
    output_dir: Path | None = path("Where splits.csv and the contact sheet go", "monai-shapes-check")


class ScoreOptions(SplitOptions):
    output_dir: Path | None = path("The run folder", "runs/<name of PREDICTIONS>")
    fold: int | list[int] | Literal["all"] = option(
        "all", "Score only this fold, or these, such as [0,1]", must_be="all, a number or a list of them"
    )
    missing: Literal["error", "miss"] = option("error", "A missing mask is an error, or is scored as a miss")
    predicted_masks: str | None = option(
        None, "Which of several sets of predictions: a part of their paths, such as _2ndHO", text=True
    )
    predicted_labels: dict[str, Any] | None = option(
        None, "As labels, for the predictions", otherwise="the data's"
    )
    signature_distance: bool = option(False, "Also take the signature distance, which loads PyTorch")


class DeviceOptions(Options):
    device: Any = option(
        None, "Such as cpu or cuda:1", otherwise="CUDA if present", private=True, incidental=True
    )
    bundle_root: Path | None = path("The bundle's folder", "the config's")


class TrainingOptions(DeviceOptions, SplitOptions):
    fold: Annotated[int, Field(ge=0)] | Literal["all", "none"] | None = option(
        "all",
        "A number from 0, or none for one unscored model on everything",
        must_be="all, none or a number from 0",
        incidental=True,
    )
    seed: int = option(0, "Seeds training", ge=0)
    train_cases: int | None = option(
        None, "Train each fold on this many of its cases, in whole groups", otherwise="all", ge=1
    )
    preset: str = option("auto", "The size of the network and its schedule; auto chooses by the data")
    image_size: int | None = option(
        None,
        "Train on the whole image at this size",
        otherwise="by the plan",
        must_be="64, 96, 128, 160, …",
        ge=64,
        multiple_of=32,
    )
    plane: Literal["axial", "coronal", "sagittal"] | None = option(
        None, "In which volumes are sliced, unless their own slices are thick", otherwise="by the plan"
    )
    neighbours: int | None = option(
        None, "Slices on each side that the network also sees", otherwise="by the plan", ge=0, le=8
    )
    encoder: str | dict[str, Any] | None = option(
        None,
        "A timm model or its name on the hub: convolutional, ViT or Swin",
        otherwise="by the preset",
        must_be="a name",
    )
    pretrained: bool | str = option(
        True,
        "The encoder's weights: True for the hub's, a file, or False",
        must_be="True, False or a file",
        text=True,
        private=True,
    )
    init_from: Path | None = path("A trained bundle or a run folder to fine-tune")
    epochs: int | None = option(None, "Passes over the training cases", otherwise="by the data", ge=1)
    batch_size: int | None = option(None, "For each process", otherwise="by the preset", ge=1)
    lr: float | None = option(None, "The highest learning rate", otherwise="by the preset", gt=0)
    val_interval: int | None = option(
        None, "Epochs between the points of the held-out curve", otherwise="a fifth of them, rounded up", ge=1
    )
    conformal_prob: float = option(0.5, "How often the conformal warp is applied", ge=0, le=1)
    conformal_alpha: float = option(0.3, "The warp's largest |α|", ge=0, le=0.9)
    mirror: bool | None = option(None, "Augment with left-right flips", otherwise="by the data")
    max_rotation: float | None = option(
        None, "The largest rotation, in degrees", otherwise="by the data", ge=0, le=180
    )
    flip_averaging: bool = option(
        False,
        "Test-time augmentation: average with the mirrored image. Needs mirror",
        otherwise="by the preset",
    )
    shape_loss: Literal["none", "hbsn", "exact"] = option("none", "The shape loss: none, hbsn or exact")
    shape_weight: float = option(0.05, "The shape loss's weight λ", ge=0, le=1000)
    shape_share: float | None = option(
        None, "In place of shape_weight: the shape loss's share of the gradient", gt=0, lt=1
    )
    precision: Literal["auto", "float32", "bfloat16"] = option(
        "auto", "Of training; auto takes bfloat16 where it is native and suits the network", incidental=True
    )
    workers: int | None = option(
        None,
        "How many folds train at a time",
        otherwise="one for each GPU, or 2 on a CPU",
        private=True,
        incidental=True,
        ge=1,
    )
    upload_pictures: bool = option(
        False, "Send pictures, file names and the model to a remote MLflow server", incidental=True
    )
    in_place: bool | None = option(
        None, "Train once on a datalist, and update this bundle", otherwise="in MONAI Label", incidental=True
    )


class PredictionOptions(DeviceOptions):
    ensemble: bool = option(True, "Average the folds' networks; False uses models/model.pt alone")
    flip_averaging: bool = option(False, "Average with the mirrored image. Needs a model trained with mirror")
    largest_piece: bool = option(False, "Keep only each structure's largest connected component")
    fill_holes: bool = option(False, "Fill each structure's holes")
    batch_size: int = option(8, "Images or tiles at a time", ge=1, incidental=True)


class FolderOptions(Options):
    dataset_dir: Path | None = path("A folder of images, or one image")
    output_dir: Path | None = path("The folder for the results", "predictions")


class SpacingOptions(Options):
    spacing: Any = option(
        None,
        "For files that state none: mm, [rows, columns], [slices, rows, columns], "
        "or a CSV file of image and spacing",
    )


class InferenceOptions(SpacingOptions, PredictionOptions, FolderOptions):
    output_format: Literal["mask", "dicom_seg"] = option(
        "mask",
        "mask: a file for each structure. dicom_seg: a DICOM SEG for each DICOM image or series",
    )
    save_probabilities: bool = option(False, "Also write <case>.npy: float16, rows first, native size")
    save_contours: bool = option(False, "spgnet only: also write <case>.json, from the first fold's network")
    engine: Literal["auto", "onnx", "pytorch"] = option(
        "auto", "onnx or pytorch; auto takes ONNX Runtime on a CPU once the bundle is exported"
    )


class MeasureOptions(SpacingOptions):
    output_dir: Path | None = path("The folder for the results", "measurements")
    labels: dict[str, Any] | None = option(
        None, 'Names and mask values, such as {"liver": 1, "tumour": 2}', otherwise="by the masks"
    )
    masks: str | None = option(None, "For a labelled data set: which set of masks", text=True)
    fill_outlines: bool | None = option(None, "For a labelled data set: whether its masks are outlines")
    empty_slices: Literal["background", "unlabelled"] | None = option(
        None, "For a labelled data set: what slices without a mask are"
    )
    first_frame: Literal[0, 1] | None = option(None, "For a labelled data set: the first frame's number")


class EvaluationOptions(PredictionOptions, DataOptions):
    pass


class SignatureOptions(DeviceOptions, FolderOptions):
    exact: bool | None = option(
        None, "The exact solver in place of the network", otherwise="unless there are weights of your own"
    )
    save_plots: bool = option(True, "Draw each signature")


def traits(model: type[Options], name: str) -> dict[str, Any]:
    return model.model_fields[name].json_schema_extra  # type: ignore[return-value]


def default_in_words(model: type[Options], name: str) -> str:
    default = model.model_fields[name].default
    return traits(model, name)["otherwise"] or ("" if default is None else str(default))


def _having(trait: str) -> set[str]:
    """These two models include every option with a trait that matters elsewhere."""
    return {
        name for m in (TrainingOptions, ScoreOptions) for name in m.model_fields if traits(m, name)[trait]
    }


TEXT, PRIVATE, INCIDENTAL = map(_having, ("text", "private", "incidental"))
PATHS = {name for name, field in TrainingOptions.model_fields.items() if field.annotation == Path | None}


def check_values(model: type[Options], values: dict[str, Any]) -> None:
    """Other names than the model's are passed over."""
    try:
        model.model_validate(values)
    except ValidationError as refusal:
        error = refusal.errors()[0]
        name = str(error["loc"][0])
        worded = error["msg"].removeprefix("Input should be ").replace("a valid boolean", "True or False")
        raise InputError(
            f"`{name}` must be {traits(model, name)['must_be'] or worded}, not {values[name]!r}."
        ) from None
