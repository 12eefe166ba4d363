"""Write the four segmentation bundles' configs, and the manual's tables of options: `make generated`."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from monai_shapes.bundle import options as models
from monai_shapes.bundle.options import Options, default_in_words
from monai_shapes.version import FORMAT_VERSION, __version__

REPOSITORY = Path(__file__).parents[1]
BUNDLES = {
    "conformal_unet": (
        "PyramidUNet",
        "A light decoder on a pretrained encoder, trained with conformal augmentation.",
    ),
    "hbsn_unet": (
        "HBSNUNet",
        "A U-Net or DeepLabV3, trained with a loss on the harmonic Beltrami signature.",
    ),
    "spgnet": ("SPGNet", "SPGNet: a mask and a contour, guided by a statistical shape model."),
    "lhmcf_net": ("LHMCFNet", "LHMCF-Net: a level set moved by a learned hyperbolic mean curvature flow."),
}
SHARED = {
    "version": __version__,
    "format_version": FORMAT_VERSION,
    "dinov2": "vit_small_patch14_reg4_dinov2.lvd142m",
    "fine_tuning": "lr: 1.0e-3, encoder_rate: 0.1, block_decay: 0.85, frozen: 0.25, max_norm: 1.0,\n"
    "     epochs_at_100: 20, least_steps: 300, flip_averaging: true",
}
MODELS = {
    "train.yaml": models.TrainingOptions,
    "inference.yaml": models.InferenceOptions,
    "evaluate.yaml": models.EvaluationOptions,
}
# MONAI reads a config in the system's encoding.
IN_ASCII = str.maketrans({"α": "alpha", "λ": "lambda"})
TABLE = re.compile(r"(<!-- (\w+Options) -->\n)(?:\|.*\n)*")


def config_lines(model: type[Options], *names: str, **values: Any) -> str:
    """A line of YAML for each option, with its default or the given value, and its help."""
    lines = []
    for name, value in ({name: model.model_fields[name].default for name in names} | values).items():
        text = value if isinstance(value, str) else json.dumps(value)
        lines.append(f"{name}: {text} # {str(model.model_fields[name].description).translate(IN_ASCII)}")
    return "\n".join(lines)


def manual_table(model: type[Options]) -> str:
    rows = [
        [
            f"`{name}`",
            default_in_words(model, name),
            str(field.description).replace("|", r"\|").replace("<", r"\<"),
        ]
        for name, field in model.model_fields.items()
    ]
    return "".join(
        f"| {' | '.join(row)} |\n" for row in [["Option", "Default", "Meaning"], ["---"] * 3, *rows]
    )


def generated_files() -> dict[Path, str]:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    files = {}
    for bundle, (network, description) in BUNDLES.items():
        for name in (*MODELS, "metadata.json", "logging.conf", "multi_gpu_train.yaml"):
            template = templates.get_template(f"{bundle}.yaml" if name == "train.yaml" else name)
            options = partial(config_lines, MODELS.get(name, Options))
            files[REPOSITORY / "bundles" / bundle / "configs" / name] = template.render(
                SHARED, bundle=bundle, network=network, description=description, options=options
            )
    for page in (REPOSITORY / "docs").glob("*.md"):
        if TABLE.search(text := page.read_text(encoding="utf-8")):
            files[page] = TABLE.sub(lambda found: found[1] + manual_table(getattr(models, found[2])), text)
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
