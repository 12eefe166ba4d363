"""`run inference` of the hbsn_signature bundle: signatures and plots for a folder of masks."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor

from ..bundle.options import refuse_bad_values
from ..data.masks.facts import mask_inspector
from ..data.masks.meaning import decide_meaning
from ..data.masks.values import read_values
from ..errors import InputError
from ..geometry.disc import from_image
from ..geometry.pieces import is_one_shape, largest_piece
from ..geometry.signature import harmonic_beltrami_signature
from ..metrics.signature_distance import crop_and_shrink
from ..outputs import OutputFolder
from ..prediction.folder import image_datalist
from ..reports.signature_plot import plot_signature
from ..tables import write_table
from .running import bundle_command


def run_signature_inference() -> None:
    with bundle_command("inference.yaml") as config:
        parser = config.parser()
        refuse_bad_values(parser)
        if not len(parser.get_parsed_content("dataset")):
            raise InputError("Name a folder of masks, or one mask, with `--dataset_dir`.")
        parser.get_parsed_content("evaluator").run()


def read_mask(path: Path) -> np.ndarray:
    """A file of one structure as a bool mask `(H, W)`, by the rules that training follows."""
    facts = mask_inspector(indexed=False).facts(path)
    if facts.values == [0]:
        return np.zeros(facts.shape, bool)
    return decide_meaning({path: facts}, "one shape", None).select(
        read_values(path, indexed=False)[0], facts
    )[0]


class LoadShaped(Transform):
    """Replaces the path at `image` by the mask's largest piece, cropped. `shape` says what was there."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        mask = read_mask(Path(data["image"]))
        if not mask.any():
            return {**data, "image": torch.zeros(1, 1, 1), "shape": "empty"}
        piece = torch.from_numpy(crop_and_shrink(largest_piece(mask)))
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
        self.folder, self.save_plots = OutputFolder(Path(output_dir)), save_plots
        self.table = self.folder.root / "signatures.csv"
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._refuse_to_replace)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._write_batch)
        engine.add_event_handler(Events.COMPLETED, self._write_table)

    def _paths(self, case: str) -> tuple[Path, Path]:
        return self.folder.root / f"{case}.npy", self.folder.root / "plots" / f"{case}.png"

    def _refuse_to_replace(self, engine: Any) -> None:
        cases = [item["case"] for item in engine.data_loader.dataset.data]
        self.folder.refuse_to_replace([self.table, *(path for case in cases for path in self._paths(case))])

    def _write_batch(self, engine: Any) -> None:
        batch, signatures = engine.state.batch, engine.state.output["pred"].cpu()
        for case, shape, mask, signature in zip(
            batch["case"], batch["shape"], batch["image"], signatures, strict=True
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
        with self.folder.writing(self.table) as partial:
            write_table(pd.DataFrame(self.rows), partial)
        print(f"Wrote {len(self.rows)} signatures: {self.table}")


def mask_datalist(dataset_dir: Path | None, output_dir: Path) -> list[dict[str, str]]:
    """`image_datalist` with paths as text, which a data loader can collate."""
    return [item | {"image": str(item["image"])} for item in image_datalist(dataset_dir, output_dir)]
