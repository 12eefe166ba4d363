"""The accuracy of the exact signature, of its inverse and of HBSN.

python -m scripts.studies.signature_accuracy exact DATA
python -m scripts.studies.signature_accuracy network DATA
python -m scripts.studies.signature_accuracy picture docs/images/signature.png

DATA holds busi/, kvasir/, isic/ and chest/. Masks are taken at their native size.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import fire
import numpy as np
import pandas as pd
import torch
from numpy.polynomial.polynomial import polyval
from torch import Tensor

from monai_shapes.geometry.contours import outer_contour, resample_evenly
from monai_shapes.geometry.disc import (
    aligned_difference,
    from_image,
    grid_points,
    mean_squared_difference,
    normalising_turn,
    sample_image,
)
from monai_shapes.geometry.pieces import is_one_shape
from monai_shapes.geometry.random_shapes import fill_contour
from monai_shapes.geometry.reconstruction import shape_of_signature
from monai_shapes.geometry.signature import (
    POINTS,
    beltrami_coefficient,
    contour_signature,
    harmonic_beltrami_signature,
    mask_series,
)
from monai_shapes.losses.hbsn_training import paper_distance
from monai_shapes.metrics.signature_distance import crop_and_shrink
from monai_shapes.networks.hbsn import HBSN
from monai_shapes.reports.signature_plot import plot_signature
from monai_shapes.transforms.random_shape import fixed_shapes

MASK_FILES = {
    "busi": "**/*_mask*.png",
    "kvasir": "**/masks/*.jpg",
    "isic": "**/*_[sS]egmentation.png",
    "chest": "masks/**/*.png",
}


def real_masks(data: Path, name: str, *, every: int = 1) -> Iterator[Tensor]:
    """The masks `(1, 1, H, W)` of a data set that are not empty."""
    for path in sorted((data / name).glob(MASK_FILES[name]))[::every]:
        if (mask := cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 127).any():
            yield torch.from_numpy(mask)[None, None].float()


def ellipse(ratio: float, count: int = POINTS) -> Tensor:
    angles = np.linspace(0, 2 * np.pi, 8192, endpoint=False)
    return torch.from_numpy(resample_evenly(np.stack([ratio * np.cos(angles), np.sin(angles)], 1), count))


def soft_ellipse(ratio: float, *, size: int = 256, radius: float = 0.4, turn: float = 0.0) -> Tensor:
    """A mask `(1, 1, size, size)` whose edge is about two pixels wide."""
    y, x = np.indices((size, size)) - size / 2 + 0.3
    z = (x + 1j * y) * np.exp(-1j * turn)
    level = np.hypot(z.real, ratio * z.imag)
    distance = (radius * size - level) * level / np.hypot(z.real, ratio**2 * z.imag)
    return torch.from_numpy(2 * distance).sigmoid()[None, None].float()


def ellipse_signature(ratio: float) -> Tensor:
    """The closed form `(1, 7845)`. The ellipse maps to the disc by √k·sn, a ratio of theta functions."""
    angles = np.arange(4096) * (2 * np.pi / 4096)
    u = np.arcsin((ratio * np.cos(angles) + 1j * np.sin(angles)) / np.sqrt(ratio**2 - 1))
    nome, n = ((ratio - 1) / (ratio + 1)) ** 2, np.arange(-12, 13)[:, None]
    theta_1 = ((-1.0) ** n * nome ** ((n + 0.5) ** 2) * np.sin((2 * n + 1) * u)).sum(0)
    theta_4 = ((-1.0) ** n * nome ** (n**2) * np.cos(2 * n * u)).sum(0)
    c, k, z = np.fft.fft(theta_1 / theta_4), np.arange(1, 400), grid_points("pixels").numpy()
    # Eq. 3 wants a positive mean, which takes a quarter turn if B(0) is negative.
    turn = 1 if (c[-1] / c[1]).real > 0 else 1j
    return torch.from_numpy(polyval((turn * z).conj(), k * c[-k]) / polyval(turn * z, k * c[k]) / turn**2)[
        None
    ]


def refinement_error(mask: Tensor) -> float:
    """Mean |ΔB|² against a solve with four times the points and terms, in the image's frame."""
    both = (beltrami_coefficient(mask_series(mask[0], points=n)[0], "pixels") for n in (POINTS, 4 * POINTS))
    return mean_squared_difference(*both).item()


def standard_mask(contour: np.ndarray, turn: float = 0.0) -> np.ndarray:
    """A contour `(n, 2)` filled, turned, and brought to one centroid and area."""
    moments = cv2.moments(contour.astype(np.float32))
    centred = contour @ (1, 1j) - complex(moments["m10"], moments["m01"]) / moments["m00"]
    return fill_contour(centred * np.exp(1j * turn) * 300 / moments["m00"] ** 0.5 + 512 + 512j, 1024)


def round_trip_dice(mask: Tensor) -> float:
    """Dice between a mask's outline and the shape of its signature, with the turn of eq. 3 undone."""
    turn = normalising_turn(beltrami_coefficient(mask_series(mask[0])[0], "rings")).item()
    original = standard_mask(outer_contour(mask[0, 0]))
    rebuilt = standard_mask(shape_of_signature(harmonic_beltrami_signature(mask))[0].numpy(), turn)
    return 2 * np.count_nonzero(original & rebuilt) / (np.count_nonzero(original) + np.count_nonzero(rebuilt))


def exact(data: str) -> None:
    for ratio in (1.5, 2, 4):
        solved = from_image(contour_signature(ellipse(ratio)[None].float()))
        error = mean_squared_difference(solved, ellipse_signature(ratio)).item()
        centre = harmonic_beltrami_signature(soft_ellipse(ratio, turn=0.5))[0, :, 64, 64].norm().item()
        offset = centre - (ratio - 1) / (ratio + 1)
        print(f"{ratio}:1 ellipse: mean |ΔB|² {error:.1e}; |B(0)| off by {offset:.4f}")
    for name in MASK_FILES:
        peaks = torch.stack(
            [harmonic_beltrami_signature(m).norm(dim=1).max() for m in real_masks(Path(data), name)]
        )
        rows = [(refinement_error(m), round_trip_dice(m)) for m in real_masks(Path(data), name, every=10)]
        print(f"\n{name}: {len(peaks)} masks, largest |B| {peaks.max():.6f}. Of every tenth file:")
        print(pd.DataFrame(rows, columns=["against finer", "round trip"]).describe().round(5).T.to_string())


@torch.no_grad()
def network_errors(hbsn: HBSN, image: Tensor, mask: Tensor) -> dict[str, float]:
    series, _ = mask_series(mask[0])
    truth, (field, _) = harmonic_beltrami_signature(mask), hbsn.field(image)
    predicted = hbsn.normalise(field)
    errors = {
        "paper's measure": paper_distance(predicted, hbsn.normalise(truth)),
        "same, for B = 0": paper_distance(0 * truth, hbsn.normalise(truth)),
        "mean |ΔB|²": mean_squared_difference(from_image(predicted), from_image(truth)),
        "at the best turn": aligned_difference(
            sample_image(field, "rings"), beltrami_coefficient(series, "rings")
        ),
        "error of mean |B|": (from_image(predicted).abs().mean() - from_image(truth).abs().mean()).abs(),
    }
    return {name: error.item() for name, error in errors.items()}


def network(data: str, weights: bool | str = True, shapes: int = 2000) -> None:
    hbsn = HBSN(weights)
    # Validation during training uses seed 0.
    generated = ((s["image"][None], s["label"][None]) for s in fixed_shapes(shapes, seed=1))
    sets = {"generated": generated} | {
        n: ((m, m) for m in real_masks(Path(data), n)) for n in ("busi", "kvasir")
    }
    for name, pairs in sets.items():
        rows = [
            (network_errors(hbsn, image, mask), is_one_shape(mask[0, 0].numpy())) for image, mask in pairs
        ]
        for title, chosen in {"all": rows, "one shape": [row for row in rows if row[1]]}.items():
            summary = pd.DataFrame(errors for errors, _ in chosen).agg(["mean", "median", "sem"])
            print(f"\n{name}, {title}: {len(chosen)} masks\n{summary.round(4).to_string()}")


def picture(path: str) -> None:
    """The example in the documentation."""
    mask = fixed_shapes(1, seed=3)[0]["label"]
    signature = harmonic_beltrami_signature(mask[None])[0]
    plot_signature(signature, crop_and_shrink(mask[0].numpy() > 0)).savefig(path)


if __name__ == "__main__":
    fire.Fire({"exact": exact, "network": network, "picture": picture})
