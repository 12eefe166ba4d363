import struct
import zlib
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile
from PIL import Image, ImageOps

from monai_shapes.data.formats.grids import resize
from monai_shapes.data.formats.reading import read_scan
from monai_shapes.data.formats.scan import Scan, as_stored
from monai_shapes.data.formats.writing import write_mask
from monai_shapes.errors import InputError
from tests.data.makers import box, exif, picture, save, save_dicom, save_nifti, to_grid

GREY = picture()
TWELVE_BITS = GREY.astype(np.uint16) * 16
RGB = np.dstack([GREY] * 3)
PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def inverted_palette():
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    return image


def save_itk(path, array):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array), path)


WRITERS = {
    "rgb.png": lambda path: save(path, RGB),
    "rgba.png": lambda path: save(path, Image.fromarray(GREY).convert("RGBA")),
    "grey_alpha.png": lambda path: save(path, Image.fromarray(GREY).convert("LA")),
    "palette.png": lambda path: save(path, inverted_palette()),
    "twelve.png": lambda path: save(path, TWELVE_BITS),
    "twelve_rgb.png": lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([TWELVE_BITS] * 3))),
    "Ünï code.BMP": lambda path: save(path, GREY),
    "a.gif": lambda path: save(path, GREY),
    "a.webp": lambda path: save(path, RGB, lossless=True),
    "png_named.jpg": lambda path: save(path, GREY, format="PNG"),
    "cmyk.tif": lambda path: save(path, Image.fromarray(RGB).convert("CMYK")),
    "palette.tif": lambda path: save(path, inverted_palette()),
    "turned.tif": lambda path: save(path, np.rot90(GREY), exif=exif(6)),
    "lzw.tiff": lambda path: tifffile.imwrite(path, GREY * np.uint16(257), compression="lzw", byteorder=">"),
    "white.tif": lambda path: tifffile.imwrite(path, 255 - GREY, photometric="miniswhite"),
    "float.tif": lambda path: tifffile.imwrite(path, GREY / 255 - 0.5),
    "planar.tif": lambda path: tifffile.imwrite(
        path, np.stack([GREY] * 3), photometric="rgb", planarconfig="separate"
    ),
    "plain.dcm": lambda path: save_dicom(path, GREY),
    "IM0001": lambda path: save_dicom(path, GREY),
    "rgb.dcm": lambda path: save_dicom(path, RGB, photometric="RGB"),
    "white.dcm": lambda path: save_dicom(path, 4095 - TWELVE_BITS, bits=12, photometric="MONOCHROME1"),
    "rescaled.dcm": lambda path: save_dicom(path, 255 - GREY, RescaleSlope=-2, RescaleIntercept=100),
    "rle.dcm": lambda path: save_dicom(path, TWELVE_BITS, bits=12, compress=pydicom.uid.RLELossless),
    "flat.nii": lambda path: save_nifti(path, GREY.T),
    "slice.NII.GZ": lambda path: save_nifti(path, GREY.T[:, :, None].astype(np.int32) - 99),
    "sagittal.nii.gz": lambda path: save_nifti(path, GREY.T[None]),
    "flat.nrrd": lambda path: save_itk(path, GREY),
    "slice é.mha": lambda path: save_itk(path, TWELVE_BITS[None]),
    "detached.mhd": lambda path: save_itk(path, GREY),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_picture_gives_the_same_grid_in_any_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    scan = read_scan(tmp_path / name)
    assert scan.pixels.shape == GREY.shape
    for channels in (1, 3):
        grid, expected = (to_grid(s, size=48, channels=channels).astype(int) for s in (scan, Scan(GREY)))
        assert grid.shape == (channels, 48, 48)
        assert np.abs(grid - expected).max() <= 3  # eight bits round while resizing


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_agrees_with_pillow_and_can_be_undone(tmp_path, orientation):
    path = save(tmp_path / "a.jpg", GREY, exif=exif(orientation))
    scan = read_scan(path)
    with Image.open(path) as stored:
        assert np.array_equal(scan.pixels, ImageOps.exif_transpose(stored))
        assert np.array_equal(as_stored(scan.pixels, scan.orientation), stored)


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}, {"keep_rgb": True}])
def test_a_colour_jpeg_decodes_as_in_pillow_and_not_when_cut(tmp_path, options):
    path = save(tmp_path / "a.jpg", np.dstack([picture(seed) for seed in range(3)]), **options)
    assert np.array_equal(read_scan(path).pixels, Image.open(path))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


def test_colours_keep_their_order_in_a_cmyk_jpeg(tmp_path):
    image = Image.new("RGB", (32, 16), (200, 90, 20)).convert("CMYK")
    assert np.abs(read_scan(save(tmp_path / "a.jpg", image)).pixels[8, 8] - [200, 90, 20]).max() <= 2


@pytest.mark.parametrize(("length", "size"), [(640, 160), (622, 256), (333, 256), (2048, 128), (90, 128)])
def test_resizing_keeps_pixel_centres_in_place(length, size):
    ramp = np.tile((np.arange(length, dtype=np.float32) + 0.5) / length, (50, 1))
    assert resize(ramp, size)[7, 2:-2] == pytest.approx(((np.arange(size) + 0.5) / size)[2:-2], abs=1e-4)


def test_shrinking_averages_fine_stripes_away():
    stripes = np.tile(np.array([0, 255], np.uint8), (1000, 550))
    assert resize(stripes, 128).std() < 12


def test_a_window_is_fixed_and_clips():
    hounsfield = np.tile(np.array([-1000, -160, 0, 240, 3000], np.int16), (5, 1))
    assert to_grid(Scan(hounsfield), size=5, channels=1, window=(-160, 240))[0, 0].tolist() == [
        0,
        0,
        102,
        255,
        255,
    ]


def test_a_hot_pixel_does_not_set_the_contrast():
    pixels = picture(shape=(64, 64)).astype(np.uint16)
    pixels[5, 5] = 65535
    assert to_grid(Scan(pixels), size=64, channels=1).std() > 60


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm",
        "MR_small_bigendian.dcm",
        "MR_small_implicit.dcm",
        "MR_small_RLE.dcm",
        "MR_small_jp2klossless.dcm",
        "MR_small_jpeg_ls_lossless.dcm",
        "JPEG2000.dcm",
        "JPGExtended.dcm",
        "image_dfl.dcm",
        "SC_rgb_rle.dcm",
        "SC_rgb_jpeg_gdcm.dcm",
        "examples_rgb_color.dcm",
    ],
)
def test_pydicoms_files_read_as_in_itk(name):
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(PYDICOM_FILES / name))[0]
    assert np.array_equal(read_scan(PYDICOM_FILES / name).pixels, expected)


@pytest.mark.parametrize("name", ["SC_ybr_full_422_uncompressed.dcm", "SC_rgb_dcmtk_+eb+cy+n1.dcm"])
def test_luminance_and_chroma_become_rgb(name):
    bars = read_scan(PYDICOM_FILES / "SC_rgb_rle.dcm").pixels.astype(int)
    assert np.abs(read_scan(PYDICOM_FILES / name).pixels - bars)[5::10].max() < 12


@pytest.mark.filterwarnings("ignore")
def test_each_of_pydicoms_files_gives_a_grid_or_an_input_error():
    outcomes = {}
    for path in PYDICOM_FILES.glob("*.dcm"):
        try:
            outcomes[path.name] = to_grid(read_scan(path), size=32, channels=3).shape
        except InputError as error:
            outcomes[path.name] = str(error)
    assert outcomes["examples_palette.dcm"] == outcomes["JPGExtended.dcm"] == (3, 32, 32)
    assert outcomes["examples_ybr_color.dcm"] == (3, 30, 32, 32)
    assert "holds an image" in outcomes["rtplan.dcm"]
    assert "MR_truncated.dcm" in outcomes["MR_truncated.dcm"]


def test_dicom_spacing_is_rows_first_and_may_come_from_an_ultrasound_region(tmp_path):
    assert read_scan(save_dicom(tmp_path / "a.dcm", GREY, PixelSpacing=[0.2, 0.5])).spacing == (0.2, 0.5)
    assert read_scan(save_dicom(tmp_path / "b.dcm", GREY)).spacing is None
    region = pydicom.Dataset()
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX, region.PhysicalDeltaY = 0.05, 0.02
    scan = read_scan(save_dicom(tmp_path / "c.dcm", GREY, SequenceOfUltrasoundRegions=[region]))
    assert scan.spacing == pytest.approx((0.2, 0.5))


@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".gif", ".bmp", ".tif", ".dcm", ".nii.gz", ".nrrd", ".mha"]
)
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    writers = {".dcm": save_dicom, ".nii.gz": save_nifti, ".nrrd": save_itk, ".mha": save_itk}
    writers.get(suffix, save)(path, GREY)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_scan(path)


def test_an_animation_is_refused(tmp_path):
    path = save(tmp_path / "a.gif", picture(0), save_all=True, append_images=[Image.fromarray(picture(1))])
    with pytest.raises(InputError, match="an animation"):
        read_scan(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_the_pixel_limit_is_applied_from_the_header(tmp_path, side):
    content = bytearray(save(tmp_path / "a.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="120 megapixels"):
        read_scan(tmp_path / "a.png")


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_hundred_megapixels_are_read(tmp_path):
    path = save(tmp_path / "a.png", Image.linear_gradient("L").resize((10_000, 10_000), 0), compress_level=1)
    assert to_grid(read_scan(path), size=64, channels=1)[0, [0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize("suffix", [".dcm", ".nii.gz", ".nrrd", ".mha"])
def test_a_written_mask_lies_on_its_image_in_itk(tmp_path, suffix):
    path = save_dicom(
        tmp_path / "a.dcm",
        box(),
        SOPClassUID=pydicom.uid.MRImageStorage,
        PixelSpacing=[0.3, 0.7],
        ImageOrientationPatient=[0.6, 0.8, 0, 0, 0, -1],
        ImagePositionPatient=[5, -6, 7],
    )
    image = SimpleITK.ReadImage(path)
    if suffix != ".dcm":
        SimpleITK.WriteImage(image, path := tmp_path / f"a{suffix}")
    scan = read_scan(path)
    write_mask(scan.pixels > 0, scan, tmp_path / "mask.nii.gz")
    mask = SimpleITK.ReadImage(tmp_path / "mask.nii.gz")
    assert scan.spacing == pytest.approx((0.3, 0.7))
    assert np.array_equal(SimpleITK.GetArrayFromImage(mask), box(1)[None])
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(mask, getter)() == pytest.approx(getattr(image, getter)(), abs=1e-5)


def test_a_nifti_mask_keeps_a_singleton_axis_where_it_was(tmp_path):
    scan = read_scan(save_nifti(tmp_path / "a.nii", box().T[:, None], np.diag([2, 9, 3, 1])))
    write_mask(scan.pixels > 0, scan, tmp_path / "mask.nii.gz")
    written = nibabel.load(tmp_path / "mask.nii.gz")
    assert scan.spacing == (3, 2)
    assert np.array_equal(written.dataobj, box(1).T[:, None])


def test_a_picture_gets_a_png_of_0_and_255(tmp_path):
    write_mask(box(1), read_scan(save(tmp_path / "a.jpg", GREY)), path := tmp_path / "mask.png")
    assert np.array_equal(Image.open(path), box(255))
