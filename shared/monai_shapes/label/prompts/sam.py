"""SAM 2.1, through transformers, which only MONAI Label's environment has."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from torch import Tensor

from ...errors import InputError
from ...networks.hardware import default_device
from .prompt import Prompt

DEFAULT_SAM = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # Half of the size that it was trained at, and several times as fast.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sam_folder(source: str, *, download: bool) -> Path:
    """`source` is a folder, or a name on the model hub. The hub is asked only for what is not cached."""
    if Path(source).is_dir():
        return Path(source)
    for is_offline in (True, False) if download else (True,):
        try:
            files = ["config.json", "model.safetensors"]
            folder = Path(snapshot_download(source, allow_patterns=files, local_files_only=is_offline))
            if all((folder / name).is_file() for name in files):
                return folder
        except Exception as error:  # The hub's client has many kinds.
            if not is_offline:
                raise InputError(
                    f"{source} is no folder, and did not come from the model hub ({type(error).__name__}). "
                    "Name a folder with SAM 2.1's config.json and model.safetensors in `label --sam`."
                ) from error
    raise InputError(
        f"The weights of {source} are not on this machine. Run `monai-shapes install-label`, or name a "
        "folder with them in `--sam`."
    )


class Sam:
    def __init__(self, folder: Path) -> None:
        try:
            from transformers import Sam2Config, Sam2Model, logging
        except ImportError as error:
            raise InputError("transformers is missing. Run `monai-shapes install-label` again.") from error
        logging.set_verbosity_error()  # The file also holds the parts for video.
        logging.disable_progress_bar()
        try:
            config = Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = SIDE
            config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
            model, report = Sam2Model.from_pretrained(folder, config=config, output_loading_info=True)
            if report["missing_keys"]:
                raise ValueError(f"it lacks {len(report['missing_keys'])} tensors")
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{folder} does not hold SAM 2.1 in transformers' format: {cause}") from error
        self.model = model.to(default_device()).eval()

    @torch.inference_mode()
    def embed(self, picture: np.ndarray) -> list[Tensor]:
        """Of uint8 `(SIDE, SIDE, 3)`."""
        pixels = self._batch((picture / 255 - MEAN) / STD)[0].permute(0, 3, 1, 2)
        return self.model.get_image_embeddings(pixels)

    @torch.inference_mode()
    def decode(
        self,
        embedding: list[Tensor],
        prompt: Prompt,
        *,
        several: bool = False,
        earlier: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits `(1 or 3, SIDE / 4, SIDE / 4)`, and the IoU that SAM expects of each."""
        box, points = prompt.box, prompt.points
        output = self.model(
            image_embeddings=embedding,
            input_boxes=None if box is None else self._batch(box.ravel() * SIDE - 0.5),
            input_points=self._batch(points * SIDE - 0.5) if len(points) else None,
            input_labels=self._batch(np.array(prompt.inside)).int() if len(points) else None,
            input_masks=None if earlier is None else self._batch(earlier),
            multimask_output=several,
        )
        return output.pred_masks[0, 0].numpy(force=True), output.iou_scores[0, 0].numpy(force=True)

    def _batch(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.model.device)[None, None]
