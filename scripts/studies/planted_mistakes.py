"""How high `oddness` ranks labelling mistakes that are planted in real masks."""

import cv2
import fire
import numpy as np

from monai_shapes import open_dataset
from monai_shapes.geometry.pieces import solid_piece
from monai_shapes.metrics.oddness import oddness_and_distances, shape_outline

TRIALS, MOST_MASKS = 20, 200


def with_spur(mask: np.ndarray, angle: float) -> np.ndarray:
    """A slip of the pen: a line that reaches one radius past the outline, and is a tenth of that wide."""
    radius, direction = np.sqrt(mask.sum() / np.pi), np.array([np.cos(angle), np.sin(angle)])
    points = np.argwhere(mask := np.pad(mask, int(1.2 * radius)))[:, ::-1]
    start = points[(points @ direction).argmax()]
    end = (start + radius * direction).astype(int)
    return cv2.line(mask.astype(np.uint8), start, end, 1, max(2, round(radius / 10))) > 0


def half_drawn(mask: np.ndarray, angle: float) -> np.ndarray:
    """Cut off along a line through the centroid."""
    along = np.tensordot([np.sin(angle), np.cos(angle)], np.indices(mask.shape), 1)
    return mask & (along > along[mask].mean())


def main(dataset_dir: str) -> None:
    """Each trial spoils one mask, and finds its rank among the structure's first 200."""
    data, random = open_dataset(dataset_dir), np.random.default_rng(0)
    stacks = [data.read_masks(case) for case in data.cases[:MOST_MASKS]]
    for index, structure in enumerate(data.structures):
        masks = [solid_piece(stack[index]) for stack in stacks if stack[index].any()]
        outlines = list(map(shape_outline, masks))
        for spoil in (with_spur, half_drawn):
            ranks = []
            for chosen in random.choice(len(masks), TRIALS, replace=False):
                planted = shape_outline(spoil(masks[chosen], random.uniform(0, 2 * np.pi)))
                oddness, _ = oddness_and_distances([planted, *outlines[:chosen], *outlines[chosen + 1 :]])
                ranks.append(np.count_nonzero(oddness >= oddness[0]))
            top = np.count_nonzero(np.array(ranks) <= len(masks) / 20)
            print(
                f"{structure}, {spoil.__name__}: median rank {np.median(ranks):g} of {len(masks)}; "
                f"{top} of {TRIALS} in the top 5%."
            )


if __name__ == "__main__":
    fire.Fire(main)
