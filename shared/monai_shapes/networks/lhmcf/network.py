"""The whole network."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ...errors import InputError
from ...geometry.level_sets import grid_means, heaviside_logit, masked_means
from ..decoder import resize_like
from ..segmenter import Segmenter
from ..timm_models import EncoderName
from .backbone import Backbone
from .denoiser import MaskDenoiser
from .region_means import MeanEvolution, Memory
from .stage import FlowState, Stage
from .velocity import InitialVelocity

NOISE_GRID = 8


class LHMCFNet(Segmenter):
    """Predicts a level set φ⁰ per structure, then moves it by φₜₜ + βφₜ = |∇φ|(μκ − data term + αR).

    The defaults are the `compact` preset. In training mode it returns "logits", and for `LHMCFLoss`
    "level_sets" `(B, K + 1, S, h, w)` and "stage_logits" `(B, K + 1, S, H, W)`, from φ⁰ to φᴷ.

    Args:
        encoder, widths, full_resolution: see `Backbone`.
        features: the width D of the feature space.
        token_grid: the foreground is remembered as `token_grid`² tokens.
        denoiser_width, denoiser_dilation: see `MaskDenoiser`.
        heaviside, heaviside_width: H(φ) is ½ + arctan(φ/ε)/π ("arctan") or σ(φ/ε) ("logistic"); and ε.
        max_time_step: the bound on Δt.
        stages: K.
        hyperbolic: False gives the parabolic flow φₜ = F.
        damping: a fixed β, or None to learn it.
        deep_prior: False drops αR.
        mean_evolution: False drops MFE and the moving average, leaving the plain region means.
        initial_velocity: "zero", "one", "sine" or "curvature".
        start_noise: in training, the flow starts from φ⁰ plus smooth noise of this size. On the images that
            it has learned, φ⁰ alone leaves the flow no errors to practise on.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        pretrained: bool | str = True,
        encoder: EncoderName = "efficientnet_b0.ra_in1k",
        widths: Sequence[int] = (32, 64, 64, 64),
        features: int = 32,
        token_grid: int = 4,
        denoiser_width: int = 16,
        denoiser_dilation: int = 2,
        heaviside: str = "logistic",
        heaviside_width: float = 0.25,
        max_time_step: float = 6.0,
        stages: int = 2,
        hyperbolic: bool = True,
        damping: float | None = None,
        deep_prior: bool = True,
        mean_evolution: bool = True,
        initial_velocity: str = "zero",
        start_noise: float = 0.0,
        full_resolution: bool = False,
    ) -> None:
        super().__init__()
        _require_switches(hyperbolic=hyperbolic, deep_prior=deep_prior, mean_evolution=mean_evolution)
        _require_counts(features=features, token_grid=token_grid, stages=stages)
        _require_counts(denoiser_width=denoiser_width, denoiser_dilation=denoiser_dilation)
        _require_positive(heaviside_width=heaviside_width, max_time_step=max_time_step)
        if heaviside not in ("arctan", "logistic"):
            raise InputError(f"`heaviside` is arctan or logistic, not {heaviside!r}.")
        if damping not in (None, 0):
            _require_positive(damping=damping)
        if not hyperbolic and (damping is not None or initial_velocity != "zero"):
            raise InputError("The parabolic flow has no `damping` and no `initial_velocity` to choose.")

        self.token_grid, self.start_noise = token_grid, start_noise
        self.heaviside = heaviside
        self.heaviside_width = heaviside_width
        self.initial_velocity = InitialVelocity(initial_velocity)
        self.backbone = Backbone(
            encoder,
            in_channels=in_channels,
            pretrained=pretrained,
            widths=widths,
            features=features,
            full_resolution=full_resolution,
        )
        self.head = nn.Conv2d(features, out_channels, 1)
        # Most pixels are background; starting from that saves the first epochs.
        nn.init.constant_(self.head.get_parameter("bias"), -2 * heaviside_width)
        denoiser = partial(
            MaskDenoiser, out_channels, features=features, width=denoiser_width, dilation=denoiser_dilation
        )
        self.stages: Sequence[Stage] = nn.ModuleList(  # type: ignore[assignment]
            Stage(
                out_channels,
                features=features,
                denoiser=denoiser() if deep_prior else None,
                mean_evolution=MeanEvolution(features) if mean_evolution else None,
                hyperbolic=hyperbolic,
                damping=damping,
                max_time_step=max_time_step,
            )
            for _ in range(stages)
        )

    def forward(self, image: Tensor) -> Tensor | dict[str, Tensor]:
        level_sets = self.evolve(self.backbone(image))
        if not self.training:
            return self.logits_like(level_sets[-1], image)
        logits = [self.logits_like(phi, image) for phi in level_sets]
        return {
            "logits": logits[-1],
            "stage_logits": torch.stack(logits, dim=1),
            "level_sets": torch.stack(level_sets, dim=1),
        }

    def evolve(self, features: Tensor) -> list[Tensor]:
        """φ⁰ to φᴷ on the features' grid. Always in float32: half precision ruins second differences."""
        with torch.autocast(features.device.type, enabled=False):
            # φ has to span many cells. At length √D, not 1, the features let small weights do that.
            first = self.head(features * math.sqrt(self.head.in_channels))
            states = [self.initial_state(self.disturbed(first), features)]
            for stage in self.stages:
                states.append(stage(states[-1], self.mask_logits(states[-1].phi), features))
        return [first, *(state.phi for state in states[1:])]

    def disturbed(self, phi: Tensor) -> Tensor:
        if not (self.training and self.start_noise):
            return phi
        sizes = self.start_noise * torch.rand_like(phi[:, :, :1, :1])
        return phi + sizes * resize_like(phi.new_empty(*phi.shape[:2], NOISE_GRID, NOISE_GRID).normal_(), phi)

    def initial_state(self, phi: Tensor, features: Tensor) -> FlowState:
        logits = self.mask_logits(phi)
        tokens = grid_means(features, logits.sigmoid(), self.token_grid)
        background = masked_means(features, (-logits).sigmoid())
        return FlowState(phi, self.initial_velocity(phi), Memory(tokens, background))

    def mask_logits(self, phi: Tensor) -> Tensor:
        """The logits of H(φ)."""
        scaled = phi / self.heaviside_width
        return heaviside_logit(scaled) if self.heaviside == "arctan" else scaled

    def logits_like(self, phi: Tensor, image: Tensor) -> Tensor:
        """The logits of H(φ) on the image's grid."""
        return self.mask_logits(resize_like(phi, image))

    def readouts(self, image: Tensor) -> dict[str, Tensor]:
        return {"phi0": self.logits_like(self.evolve(self.backbone(image))[0], image)}

    @torch.no_grad()
    def scalars(self) -> dict[str, float]:
        values = self.initial_velocity.coefficients()
        for number, stage in enumerate(self.stages, start=1):
            values |= {f"stage{number}_{name}": value for name, value in stage.coefficients().items()}
        return {name: value.item() for name, value in values.items()}


def _require_switches(**options: object) -> None:
    # On MONAI's command line `false` is a string, and so true.
    for name, value in options.items():
        if not isinstance(value, bool):
            raise InputError(f"`{name}` is True or False, with a capital, not {value!r}.")


def _require_counts(**options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, int) or value < 1:
            raise InputError(f"`{name}` is a whole number from 1, not {value!r}.")


def _require_positive(**options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise InputError(f"`{name}` must be a positive number, not {value!r}.")
