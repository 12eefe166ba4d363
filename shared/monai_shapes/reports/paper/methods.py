"""A paragraph of methods, from what a run's record says that it did, and the papers to cite."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ...run_folder.records import OTHER_MASKS
from ..statistics import RESAMPLES
from ..summary import warning_notes
from ..text import case_noun, counted, listing, markdown_text

REFERENCES = {
    "monai": "Cardoso et al. MONAI: an open-source framework for deep learning in healthcare. "
    "arXiv:2211.02701.",
    "conformal": "Image augmentation with conformal mappings for a convolutional neural network.",
    "signature": "Lin and Lui. Harmonic Beltrami Signature Network: a shape prior module in deep learning "
    "framework.",
    "SPGNet": "Song et al. SPGNet: a shape-prior guided network for medical image segmentation. IJCAI 2024, "
    "1263–1271.",
    "LHMCFNet": "LHMCF-Net: a learned hyperbolic mean curvature flow network for medical images "
    "segmentation.",
    "dinov2": "Oquab et al. DINOv2: learning robust visual features without supervision. arXiv:2304.07193.",
    "efficientnet_": "Tan and Le. EfficientNet: rethinking model scaling for convolutional neural networks. "
    "arXiv:1905.11946.",
    "convnext_": "Liu et al. A ConvNet for the 2020s. arXiv:2201.03545.",
    "resnet": "He et al. Deep residual learning for image recognition. arXiv:1512.03385.",
    "BUSI": "Al-Dhabyani et al. Data in Brief 28 (2020) 104863.",
    "Kvasir-SEG": "Jha et al. Kvasir-SEG: a segmented polyp dataset. MMM 2020.",
    "ISIC": "Codella et al., arXiv:1902.03368; and Tschandl et al., Scientific Data 2018.",
    "limits": "Bland and Altman. Statistical methods for assessing agreement between two methods of clinical "
    "measurement. Lancet 327 (1986) 307–310.",
    "icc": "Shrout and Fleiss. Intraclass correlations: uses in assessing rater reliability. Psychological "
    "Bulletin 86 (1979) 420–428.",
}
ENCODERS = ("dinov2", "efficientnet_", "convnext_", "resnet")
NETWORKS = {"PyramidUNet": "a U-Net", "SPGNet": "SPGNet", "LHMCFNet": "LHMCF-Net"}
ARCHITECTURES = {"unet": "a U-Net", "deeplabv3": "DeepLabV3"}
LOSSES = {"DiceBCELoss": "the sum of the Dice and cross-entropy losses"}
SHAPE_LOSSES = {"hbsn": "as a network predicts it", "exact": "computed exactly"}
STEPS = {
    "flip_averaging": "averaged with those of the mirrored image",
    "largest_piece": "reduced to the largest connected component",
    "fill_holes": "freed of holes",
}


@dataclass
class Methods:
    run: dict[str, Any]  # its summary
    splits: pd.DataFrame
    has_agreement: bool
    cited: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings: dict[str, Any] = self.run["settings"]
        is_trained = "epochs" in self.settings
        parts = self._data(), self._training() if is_trained else self._given_masks(), self._scoring()
        self.paragraph = " ".join(sentence for part in parts for sentence in part)
        self.references = [REFERENCES[key] for key in self.cited]

    def markdown(self) -> str:
        paragraph = re.sub(r"\\\[(\d+)\\]", r"[\1]", markdown_text(self.paragraph))
        return "\n".join([paragraph, "", *(f"{n}. {text}" for n, text in enumerate(self.references, 1)), ""])

    def _cite(self, key: str | None) -> str:
        if key not in REFERENCES:
            return ""
        self.cited += [key] * (key not in self.cited)
        return f" [{self.cited.index(key) + 1}]"

    def _setting(self, *ids: str) -> Any:
        """A nested id that the user has overridden beats the option that it would have referred to."""
        return next((self.settings[id] for id in ids if id in self.settings), None)

    def _class_name(self, id: str) -> str:
        return str(self.settings.get(f"{id}#_target_", "")).rpartition(".")[2]

    def _data(self) -> Iterator[str]:
        data, split, folds = self.run["data"], self.settings.get("split"), self.splits["fold"]
        source = f"{data['name']}{self._cite(data.get('layout'))}"
        images, structures = counted(data["cases"], case_noun(data)), listing(data["structures"])
        yield f"The data were {images} from {source}, with masks of {structures}."
        if not self.run["scores"]:
            yield "One model was trained on them all, and was not scored."
        elif split == "given":
            yield f"Their own split was kept, in which {(folds == 0).sum()} are for validation."
        elif split:
            leaks = (folds.groupby(self.splits["group"]).nunique() > 1).any()
            yield f"They were split into {folds.nunique()} folds, " + (
                "without keeping a patient's images or near-duplicates together."
                if leaks
                else f"each of the {self.splits['group'].nunique()} groups (a patient's images, where known, "
                "and near-duplicates) lying within one fold."
            )
            if len(done := list(self.run["minutes"])) < folds.nunique():
                yield f"The results are of {'folds' if len(done) > 1 else 'fold'} {listing(done)} alone."
        yield from warning_notes(data["notes"])

    def _network(self) -> str:
        kind = self._class_name("network_def")
        name = ARCHITECTURES.get(self._setting("network_def#architecture", "architecture"))
        network = f"{name or NETWORKS.get(kind, kind)}{self._cite(kind)}"
        if variant := self.settings.get("variant"):
            network += f" (variant {variant})"
        if isinstance(encoder := self._setting("network_def#encoder", "encoder"), str):
            family = next((name for name in ENCODERS if name in encoder), None)
            network += f" with the encoder {encoder}{self._cite(family)}"
        if self.settings.get("init_from"):
            return f"{network}, fine-tuned from an earlier model"
        if self._setting("network_def#pretrained", "pretrained") and self.settings.get("encoder", True):
            return f"{network}, starting from pretrained encoder weights"
        return f"{network}, trained from scratch"

    def _training(self) -> Iterator[str]:
        settings, plan = self.settings, self.run["plan"]
        grid = " × ".join(map(str, plan["grid"]))
        parts = {"volume": "slices", "loop": "frames"}.get(plan.get("stack"), "images")
        view = f"tiles of {grid} pixels" if plan.get("scale") else f"whole {parts} resized to {grid} pixels"
        if neighbours := plan.get("neighbours"):
            view += f", with {counted(neighbours, 'neighbouring slice')} on each side as further channels"
        yield f"The network was {self._network()}, and saw {view}."
        cases = f" on about {few} of the training images" if (few := settings.get("train_cases")) else ""
        epochs = counted(self._setting("train#trainer#max_epochs", "epochs"), "epoch")
        yield (
            f"It was trained{cases} for {epochs} with "
            f"{self._class_name('optimizer')} (batch size {settings['batch_size']}, peak learning rate "
            f"{self._setting('optimizer#lr', 'lr')}) to minimise {self._loss()}."
        )
        yield from self._augmentation()
        yield "The weights at the end of training were used."
        yield from self._steps()

    def _loss(self) -> str:
        name = self._class_name("loss#loss") or self._class_name("loss")
        loss = LOSSES.get(name, name)
        share, weight = map(self.settings.get, ("shape_share", "shape_weight"))
        if (how := SHAPE_LOSSES.get(self.settings.get("shape_loss", ""))) and (share or weight):
            amount = f"{share:.0%} of the gradient" if share else f"weight {weight}"
            loss += (
                f", plus a loss on the harmonic Beltrami signature{self._cite('signature')}, {how} ({amount})"
            )
        return loss

    def _augmentation(self) -> Iterator[str]:
        if (name := self._class_name("train#preprocessing")) != "BatchAugmentation":
            yield f"The images were augmented by {name}."
            return
        mirror, degrees, often, alpha = (
            self._setting(f"train#preprocessing#{id}", id)
            for id in ("mirror", "max_rotation", "conformal_prob", "conformal_alpha")
        )
        moves = ["shifts", "scaling", "intensity changes", *["left-right flips"] * bool(mirror)]
        if degrees:
            moves.append(f"rotations of up to {degrees:g}°")
        if often:
            moves.append(f"conformal warps{self._cite('conformal')} (probability {often}, |α| up to {alpha})")
        yield f"Augmentation drew random {listing(moves)}."

    def _given_masks(self) -> Iterator[str]:
        if self.run["bundle"] == OTHER_MASKS:
            yield "The predicted masks were made outside monai-shapes."
        else:
            yield f"They were segmented by a trained {self.run['bundle']} bundle."
            yield from self._steps()

    def _steps(self) -> Iterator[str]:
        if steps := [step for name, step in STEPS.items() if self.settings.get(name)]:
            yield f"Predictions were {listing(steps)}."

    def _scoring(self) -> Iterator[str]:
        if self.run["scores"]:
            data = self.run["data"]
            scored = f"held-out {case_noun(data)}" if "epochs" in self.settings else case_noun(data)
            yield (
                f"Each {scored} that holds the structure was scored at native size, and a missed object "
                f"counted with a Dice of 0. The 95% intervals come from {RESAMPLES:,} bootstrap resamples of "
                "whole groups."
            )
            if by_frame := data.get("scored_by_frame"):
                yield f"For {counted(by_frame, 'case')}, overlap was pooled over labelled frames or slices."
            if "volume" in data.get("stacks", ()) and by_frame < data["cases"]:
                yield "Fully labelled volumes were scored in 3D."
        if self.has_agreement:
            yield (
                "Lengths were measured on sub-pixel outlines, and compared with those of the true masks by "
                f"limits of agreement{self._cite('limits')} and ICC(2,1){self._cite('icc')}."
            )
        versions, is_external = self.run["versions"], self.run["bundle"] == OTHER_MASKS
        platform = "" if is_external else f", on MONAI {versions['monai']}{self._cite('monai')}"
        yield f"The software was monai-shapes {versions['monai-shapes']}{platform}."
