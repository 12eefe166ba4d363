"""`run inference`: masks for a folder of images."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import Tensor, nn
from tqdm import tqdm

from ..bundle.options import refuse_bad_values
from ..bundle.weights import weight_files
from ..commands.running import bundle_command, telling_cause
from ..data.dataset import find_images
from ..errors import InputError
from ..outputs import OutputFolder
from .torch_engine import load_members, member_probabilities
from .writer import PredictionWriter


def run_inference() -> None:
    with bundle_command("inference.yaml") as config:
        parser = config.parser()
        refuse_bad_values(parser)
        parser.get_parsed_content("evaluator").run()


def image_datalist(dataset_dir: Path | None, output_dir: Path) -> list[dict[str, Any]]:
    """The images in a folder, without any masks that were predicted into it."""
    if dataset_dir is None:
        return []
    written = OutputFolder(Path(output_dir))
    return [
        {"case": case, "image": path}
        for case, path in find_images(dataset_dir).items()
        if not written.holds(path)
    ]


class FolderEvaluator(Evaluator):
    """Predicts with the bundle's weights, and reads and writes in threads. A bad file costs only itself."""

    def __init__(
        self,
        *,
        device: str,
        dataset: Dataset,
        batch_size: int,
        network: nn.Module,
        bundle_root: Path,
        ensemble: bool,
        inferer: Inferer,
        postprocessing: Callable[[dict[str, Any]], dict[str, Any]],
        writer: PredictionWriter,
    ) -> None:
        batches = [
            range(len(dataset))[start : start + batch_size] for start in range(0, len(dataset), batch_size)
        ]
        super().__init__(device, batches, decollate=False)
        self.dataset, self.network, self.inferer = dataset, network, inferer
        self.bundle, self.ensemble = Path(bundle_root), ensemble
        self.postprocessing, self.writer = postprocessing, writer

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        files = weight_files(self.bundle, ensemble=self.ensemble)
        if not len(self.dataset):
            raise InputError("Name a folder of images, or one image, with `--dataset_dir`.")
        if self.writer.save_contours and not hasattr(self.network, "contours"):
            raise InputError(
                f"`save_contours` needs a network that draws one, and {type(self.network).__name__} does not."
            )
        self.writer.refuse_to_replace([item["case"] for item in self.dataset.data])
        self.members = load_members(self.network, files, self.state.device)
        self.failures: list[str] = []
        with (
            ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as self.pool,
            tqdm(total=len(self.dataset), desc="Predicting", unit="image", disable=None) as self.progress,
        ):
            super().run(global_epoch)
        table = self.writer.write_review_table()
        done = len(self.dataset) - len(self.failures)
        print(f"Predicted {done} of {len(self.dataset)} images with {len(files)} network(s). Review: {table}")
        if self.failures:
            raise InputError("\n  ".join(["These images have no masks:", *sorted(self.failures)]))

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        if items := [item for item in self.pool.map(self._load, batchdata) if item]:
            self._predict(items, torch.stack([item["image"] for item in items]).to(self.state.device))
            list(self.pool.map(lambda item: self.writer(self.postprocessing(item)), items))
        self.progress.update(len(batchdata))
        return {}

    def _load(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except Exception as error:
            if not isinstance(cause := telling_cause(error), InputError):
                raise
            self.failures.append(str(cause))
            return None

    @torch.no_grad()
    def _predict(self, items: list[dict[str, Any]], images: Tensor) -> None:
        votes = member_probabilities(self.members, self.inferer, images).cpu()
        for item, own_votes in zip(items, votes.unbind(1), strict=True):
            item |= {"pred": own_votes.mean(0), "votes": own_votes}
        if self.writer.save_contours:
            # Different folds' points do not correspond, so they have no mean.
            contours = self.members[0].contours(images).cpu()  # type: ignore[operator]
            for item, own_contours in zip(items, contours, strict=True):
                item["contours"] = own_contours
