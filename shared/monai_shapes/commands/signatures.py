"""`run inference` of the hbsn_signature bundle: signatures and plots for a folder of masks."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor

from ..bundle.checks import refuse_mistakes
from ..bundle.options import SignatureOptions
from ..errors import InputError
from ..geometry.disc import from_image
from ..geometry.pieces import is_one_shape, solid_piece
from ..geometry.signature import harmonic_beltrami_signature
from ..metrics.signature_distance import crop_and_shrink
from ..prediction.external.files import read_mask
from ..prediction.folder import image_datalist
from ..prediction.results import ResultsFolder
from ..reports.signature_plot import plot_signature
from .running import bundle_command


def run_signature_inference() -> None:
    with bundle_command("inference.yaml") as config:
        refuse_mistakes(config, SignatureOptions)
        parser = config.parser()
        if not len(parser.get_parsed_content("dataset")):
            raise InputError("Name a folder of masks, or one mask, with `--dataset_dir`.")
        parser.get_parsed_content("evaluator").run()


class LoadShaped(Transform):
    """Replaces the path at `image` by the mask's largest piece, cropped. `shape` says what was there."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        mask = read_mask(Path(data["image"]))
        if not mask.any():
            return {**data, "image": torch.zeros(1, 1, 1), "shape": "empty"}
        piece = torch.from_numpy(crop_and_shrink(solid_piece(mask)))
        return {**data, "image": piece[None], "shape": "whole" if is_one_shape(mask) else "largest piece"}


class SignatureInferer(Inferer):
    """The network's signatures, or the exact ones. An empty mask has 0 either way."""

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        if self.exact:
            return harmonic_beltrami_signature(inputs)
        return network(inputs) * (inputs.amax((1, 2, 3), keepdim=True) > 0.5)


class SignatureWriter:
    """Writes `<case>.npy` and `plots/<case>.png` for each mask, and `signatures.csv` at the end."""

    def __init__(self, *, output_dir: Path, save_plots: bool = True) -> None:
        self.folder, self.save_plots = ResultsFolder(Path(output_dir)), save_plots
        self.table = self.folder.root / "signatures.csv"
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._claim)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._write_batch)
        engine.add_event_handler(Events.COMPLETED, self._write_table)

    def _paths(self, case: str) -> tuple[Path, Path]:
        return self.folder.root / f"{case}.npy", self.folder.root / "plots" / f"{case}.png"

    def _claim(self, engine: Any) -> None:
        masks = {item["case"]: Path(item["image"]) for item in engine.data_loader.dataset.data}
        self.names = dict(zip(masks, self.folder.claim(masks, self._paths, tables=[self.table]), strict=True))

    def _write_batch(self, engine: Any) -> None:
        batch, signatures = engine.state.batch, engine.state.output["pred"].cpu()
        for case, shape, mask, signature in zip(
            map(self.names.__getitem__, batch["case"]),
            batch["shape"],
            batch["image"],
            signatures,
            strict=True,
        ):
            array_path, plot_path = self._paths(case)
            with self.folder.writing(array_path) as partial:
                np.save(partial, signature.numpy())
            if self.save_plots:
                with self.folder.writing(plot_path) as partial:
                    plot_signature(signature, mask[0].numpy(), title=case).savefig(partial)
            modulus = np.nan if shape == "empty" else from_image(signature[None]).abs().mean().item()
            self.rows.append({"case": case, "shape": shape, "mean_modulus": modulus})

    def _write_table(self) -> None:
        self.folder.merge_table(self.table, self.rows, replacing=[{"case": row["case"]} for row in self.rows])
        print(f"Wrote {len(self.rows)} signatures: {self.table}")


def mask_datalist(dataset_dir: Path | None, output_dir: Path) -> list[dict[str, str]]:
    """`image_datalist` with paths as text, which a data loader can collate."""
    return [item | {"image": str(item["image"])} for item in image_datalist(dataset_dir, output_dir)]
