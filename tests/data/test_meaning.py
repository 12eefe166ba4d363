import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from monai_shapes.data.dataset import from_datalist, open_dataset
from monai_shapes.errors import InputError
from tests.data.makers import SHAPE, box, exif, pairs, picture, save, save_dicom, save_nifti

TRUTH = box() > 0
BLACK = box(0)


def first_masks(folder):
    data = open_dataset(folder)
    return data.read_masks(data.cases[0])


def with_palette(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


def two_classes(first, second):
    mask = box(first)
    mask[24:36, 30:50] = second
    return mask


def soft(mask):
    return cv2.GaussianBlur(mask, (0, 0), 1.0)


def rimmed():
    return np.where(cv2.dilate(box(), np.ones((3, 3))) > box(), 128, box()).astype(np.uint8)


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (box(1), ".png"),
        (box(255), ".bmp"),
        (box(100), ".png"),
        (TRUTH, ".png"),
        (TRUTH, ".tif"),
        (box(65535, dtype=np.uint16), ".png"),
        (box(1, dtype=np.float32), ".tif"),
        (np.dstack([box()] * 3), ".png"),
        (np.dstack([box(), BLACK, BLACK]), ".png"),
        (np.dstack([box()] * 3 + [BLACK + 255]), ".png"),
        (np.dstack([BLACK] * 3 + [box()]), ".png"),
        (np.dstack([BLACK + 255] * 3 + [box(128)]), ".png"),
        (with_palette(box(1), [0, 0, 0, 128, 0, 0]), ".png"),
        (with_palette(1 - box(1), [255, 255, 255, 0, 0, 0]), ".gif"),
    ],
)
def test_every_crisp_encoding_gives_the_same_mask(tmp_path, mask, suffix):
    assert np.array_equal(first_masks(pairs(tmp_path, [mask, BLACK], suffix=suffix)), [TRUTH])


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (box(), ".jpg"),
        (np.dstack([BLACK, box(), BLACK]), ".jpg"),
        (soft(box()), ".png"),
        (soft(box()), ".jpg"),
        (soft(box(1, dtype=np.float32)), ".tif"),
        (np.dstack([soft(box()), BLACK, BLACK]), ".png"),
        (cv2.imdecode(cv2.imencode(".jpg", box())[1], 0), ".png"),
    ],
)
def test_noise_and_soft_edges_are_cut_at_half(tmp_path, mask, suffix):
    data = open_dataset(pairs(tmp_path, [mask, BLACK], suffix=suffix))
    assert np.count_nonzero(data.read_masks(data.cases[0]) != TRUTH) <= 4  # the box's corners
    assert not data.read_masks(data.cases[1]).any()
    assert "noisy or soft-edged" in " ".join(data.notes)


@pytest.mark.parametrize("other", [box(255), soft(box())])
def test_ones_count_beside_masks_of_255(tmp_path, other):
    assert np.array_equal(first_masks(pairs(tmp_path, [box(1), other])), [TRUTH])


def test_a_boolean_array_from_tifffile_is_not_inverted(tmp_path):
    tifffile.imwrite(pairs(tmp_path, [box()], suffix=".tif") / "masks" / "c0.tif", TRUTH)
    assert np.array_equal(first_masks(tmp_path), [TRUTH])


@pytest.mark.parametrize("values", [(1, 2), (128, 255), (3, 7)])
def test_a_label_means_the_same_in_a_file_that_lacks_the_others(tmp_path, values):
    data = open_dataset(pairs(tmp_path, [box(values[1]), two_classes(*values)]))
    assert data.structures == [f"label_{value}" for value in values]
    assert np.array_equal(data.read_masks(data.cases[0]), [BLACK, TRUTH])
    assert not data.mirror


def test_colours_are_classes_whatever_their_palette_index(tmp_path):
    red, green = (with_palette(box(1), [0, 0, 0, *colour]) for colour in ((255, 0, 0), (0, 255, 0)))
    data = open_dataset(pairs(tmp_path, [red, green]))
    assert data.structures == ["label_00ff00", "label_ff0000"]
    assert np.array_equal(data.read_masks(data.cases[0]), [BLACK, TRUTH])


@pytest.mark.parametrize(
    ("masks", "suffix", "cause"),
    [
        ([rimmed()], ".png", "128 fills no region, so it may be a class or an edge"),
        ([two_classes(255, 128)], ".jpg", "may be a class or part of a soft edge"),
        ([soft(two_classes(255, 128))], ".png", "may be a class or part of a soft edge"),
        ([box(128), box(255)], ".jpg", "may be a class"),
        ([box(2)], ".jpg", "lossy compression"),
        ([np.dstack([box(), BLACK, BLACK]), np.dstack([BLACK, box(), BLACK])], ".jpg", "colour differs"),
        ([np.dstack([box(), two_classes(0, 255), BLACK])], ".jpg", "colours blend"),
        ([255 - box()], ".png", "may be the black part"),
        ([BLACK], ".png", "empty"),
        ([picture()], ".png", "not a mask"),
    ],
)
def test_doubtful_masks_stop_with_the_cause(tmp_path, masks, suffix, cause):
    with pytest.raises(InputError, match=rf"masks/c\d{suffix}: .*{cause}"):
        open_dataset(pairs(tmp_path, masks, suffix=suffix))


@pytest.mark.parametrize(
    ("mask", "labels", "expected"),
    [
        (rimmed(), {"lesion": [128, 255]}, rimmed() > 0),
        (rimmed(), {"background": [0, 128], "lesion": 255}, TRUTH),
        (255 - box(), {"background": 255, "lesion": 0}, TRUTH),
        (with_palette(box(1), [68, 1, 84, 253, 231, 37]), {"lesion": 1}, TRUTH),
        (np.dstack([box(), BLACK, BLACK]), {"lesion": "#FF0000"}, TRUTH),
    ],
)
def test_declared_labels_settle_the_doubt(tmp_path, mask, labels, expected):
    (pairs(tmp_path, [mask]) / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert np.array_equal(first_masks(tmp_path), [expected])


def test_an_undeclared_value_is_a_problem(tmp_path):
    (pairs(tmp_path, [two_classes(1, 5)]) / "dataset.json").write_text('{"labels": {"lesion": 1}}')
    with pytest.raises(InputError, match="holds 5, but the labels are 0, 1"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("mask", "options"), [(box(), {}), (np.rot90(box()), {}), (np.rot90(box()), {"exif": exif(6)})]
)
def test_a_mask_of_a_rotated_image_may_be_upright_or_as_stored(tmp_path, mask, options):
    save(tmp_path / "images" / "a.jpg", np.rot90(picture()), exif=exif(6))
    save(tmp_path / "masks" / "a.png", mask, **options)
    assert np.array_equal(first_masks(tmp_path), [TRUTH])


@pytest.mark.parametrize(("shape", "orientation"), [(SHAPE, 3), ((40, 40), 6)])
def test_a_mask_that_fits_a_rotated_image_both_ways_is_refused(tmp_path, shape, orientation):
    save(tmp_path / "images" / "a.jpg", picture(shape=shape), exif=exif(orientation))
    save(tmp_path / "masks" / "a.png", box(shape=shape))
    with pytest.raises(InputError, match="both as stored and upright"):
        open_dataset(tmp_path)


def test_a_mask_stored_with_flipped_rows_is_placed_by_its_header(tmp_path):
    place = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [10, 20, 30]}
    save_dicom(tmp_path / "images" / "a.dcm", picture(), PixelSpacing=[2, 2], **place)
    affine = np.diag([-2.0, 2, 1, 1])
    affine[:3, 3] = -10, -20 - 2 * (SHAPE[0] - 1), 30
    save_nifti(tmp_path / "masks" / "a.nii.gz", box(1)[::-1].T[..., None], affine)
    assert np.array_equal(first_masks(tmp_path), [TRUTH])

    save_nifti(tmp_path / "masks" / "a.nii.gz", box(1).T[..., None])
    with pytest.raises(InputError, match="elsewhere than its image"):
        open_dataset(tmp_path)


def test_slicers_label_maps_fit_their_pictures(tmp_path):
    labels, affine = two_classes(1, 2), np.diag([-1, -1, 1, 1])
    label = save_nifti(tmp_path / "labels" / "final" / "a.nii.gz", labels.T[..., None], affine)
    images = save(tmp_path / "a.png", picture()), save(tmp_path / "b.jpg", picture(1), exif=exif(3))
    data = from_datalist([{"image": str(image), "label": str(label)} for image in images], ["x", "y", "z"])
    expected = np.stack([labels == value for value in (1, 2, 3)])
    assert data.structures == ["x", "y", "z"]
    assert np.array_equal(data.read_masks(data.cases[0]), expected)
    assert np.array_equal(data.read_masks(data.cases[1]), expected[:, ::-1, ::-1])  # Slicer ignores EXIF
