import base64
import json
from itertools import groupby

import cv2
import numpy as np
import pytest
import SimpleITK
from pycocotools import mask as coco

from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import find_groups
from monai_shapes.errors import InputError
from tests.data.asking import answered
from tests.data.makers import SHAPE, box, masks_of, picture, save

HEIGHT, WIDTH = SHAPE
KIDNEY, CYST = box() > 0, box()[::-1, ::-1] > 0
CORNERS = np.array([[8, 4], [26, 4], [26, 20], [8, 20]])  # of KIDNEY
CYST_CORNERS = [WIDTH, HEIGHT] - CORNERS
NAMES = ("a", "b")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def images(folder, names=NAMES):
    for index, name in enumerate(names):
        save(folder / f"{name}.png", picture(index))


def runs(mask):
    """The lengths of runs, of which the first is background."""
    return [0] * int(mask.flat[0]) + [len(list(run)) for _, run in groupby(mask.flat)]


def coco_file(cyst=None, kidney=None, names=NAMES):
    regions = [[CORNERS.ravel().tolist()] if kidney is None else kidney]
    regions.append([CYST_CORNERS.ravel().tolist()] if cyst is None else cyst)
    return {
        "categories": [{"id": 0, "name": "organs"}, {"id": 3, "name": "Kidney"}, {"id": 7, "name": "cyst"}],
        "images": [{"id": n, "file_name": f"{n}.png", "height": HEIGHT, "width": WIDTH} for n in names],
        "annotations": [
            {"image_id": name, "category_id": number, "segmentation": region, "bbox": [30, 20, 18, 16]}
            for name in names
            for number, region in zip((3, 7), regions, strict=True)
        ],
    }


def coco_polygons(folder, **regions):
    images(folder / "images")
    write(folder / "annotations" / "instances_default.json", coco_file(**regions))


def coco_runs(folder):
    coco_polygons(folder, cyst={"size": SHAPE, "counts": runs(CYST.T)})


def coco_packed_runs(folder):
    packed = coco.encode(np.asfortranarray(CYST, np.uint8))
    coco_polygons(folder, cyst={"size": SHAPE, "counts": packed["counts"].decode()})


def yolo(folder, polygons=(CORNERS, CYST_CORNERS)):
    images(folder / "images")
    write(folder / "data.yaml", "names:\n  0: kidney\n  1: cyst\n")
    lines = [" ".join(map(str, [k, *(points / [WIDTH, HEIGHT]).flat])) for k, points in enumerate(polygons)]
    for name in NAMES:
        write(folder / "labels" / f"{name}.txt", "\n".join(lines))


def labelme(folder, shapes=None):
    images(folder)
    bitmap = base64.b64encode(cv2.imencode(".png", np.ones((16, 18), np.uint8))[1]).decode()
    shapes = shapes or [
        {"label": "kidney", "points": CORNERS.tolist(), "shape_type": "polygon"},
        {"label": "cyst", "points": [[30, 20], [47, 35]], "shape_type": "mask", "mask": bitmap},
    ]
    for name in NAMES:
        write(folder / f"{name}.json", {"imagePath": f"..\\old\\{name}.png", "shapes": shapes})


def cvat(folder, shapes=None):
    images(folder / "images")
    shapes = shapes or (
        f'<polygon label="kidney" points="{";".join(f"{x}.00,{y}.00" for x, y in CORNERS)}"/>'
        '<mask label="cyst" left="30" top="19" width="18" height="17" rle="18, 288"/>'
    )
    items = (f'<image name="{n}.png" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>' for n in NAMES)
    write(folder / "annotations.xml", f"<annotations>{''.join(items)}</annotations>")


def cvat_masks(folder):
    images(folder / "JPEGImages")
    write(folder / "labelmap.txt", "# label:rgb\nbackground:0,0,0::\ncyst:9,200,30::\nkidney:250,5,80::\n")
    for name in NAMES:
        colours = KIDNEY[..., None] * np.uint8([250, 5, 80]) + CYST[..., None] * np.uint8([9, 200, 30])
        save(folder / "SegmentationClass" / f"{name}.png", colours)
        save(folder / "SegmentationObject" / f"{name}.png", box(1))


def roboflow_masks(folder):
    for name in NAMES:
        save(folder / "train" / f"{name}_png.rf.0f.jpg", picture(ord(name)))
        save(folder / "train" / f"{name}_png.rf.0f_mask.png", np.uint8(KIDNEY + 2 * CYST))
    write(folder / "train" / "_classes.csv", "Pixel Value, Class\n0, background\n1, kidney\n2, cyst\n")


def brush(mask):
    """Label Studio's run lengths: a header, then each run of RGBA bytes with a length of 16 bits."""
    bits = f"{4 * mask.size:032b}{7:05b}" + f"{15:04b}" * 4
    for value, run in groupby(np.repeat(255 * mask, 4).tolist()):
        bits += f"100{len(list(run)) - 1:016b}{value:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def studio_tasks(folder, annotations):
    images(folder / "images")
    tasks = [
        {"id": k, "data": {"image": f"/data/upload/3/0a1b2c3d-{name}.png"}, "annotations": annotations}
        for k, name in enumerate(NAMES, 1)
    ]
    write(folder / "project-3.json", tasks)


def label_studio(folder):
    points = (100 * CORNERS / [WIDTH, HEIGHT]).tolist()
    results = [
        {"type": "polygonlabels", "value": {"points": points, "polygonlabels": ["kidney"]}},
        {"type": "brushlabels", "value": {"rle": brush(CYST), "brushlabels": ["cyst"]}},
    ]
    studio_tasks(folder, [{"id": 1, "result": results}, {"id": 2, "result": [], "was_cancelled": True}])


def label_studio_pngs(folder):
    studio_tasks(folder, [{"id": 9}])
    upper = np.arange(HEIGHT)[:, None] < 10
    for task in (1, 2):
        for name, mask in (("kidney-0", KIDNEY & upper), ("kidney-1", KIDNEY & ~upper), ("cyst-0", CYST)):
            save(folder / "masks" / f"task-{task}-annotation-9-by-1-tag-{name}.png", mask)


def save_segments(path, layers, segments):
    """`segments` holds each one's name, layer and value."""
    volume = SimpleITK.GetImageFromArray(np.uint8(np.dstack(layers))[None], isVector=True)
    for k, segment in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True):
            volume.SetMetaData(f"Segment{k}_{key}", str(value))
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(volume, path)


def slicer(folder):
    images(folder / "images")
    for name, (kidney, cyst) in zip(NAMES, [(1, 2), (2, 1)], strict=True):
        segments = [("kidney", 0, kidney), ("cyst", 0, cyst)]
        save_segments(folder / "labels" / f"{name}.seg.nrrd", [kidney * KIDNEY + cyst * CYST], segments)


EXPORTS = [coco_polygons, coco_runs, coco_packed_runs, yolo, labelme, cvat, cvat_masks, roboflow_masks]
EXPORTS += [label_studio, label_studio_pngs, slicer]


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_pixels(tmp_path, export):
    export(tmp_path)
    data = open_dataset(tmp_path)
    assert (len(data.cases), sorted(data.structures)) == (2, ["cyst", "kidney"])
    for index in range(2):
        assert np.array_equal(masks_of(data, index)["kidney"], KIDNEY)
        assert np.array_equal(masks_of(data, index)["cyst"], CYST)


@pytest.mark.parametrize("export", EXPORTS)
def test_labels_rename_and_ignore_an_exports_classes(tmp_path, export):
    export(tmp_path)
    data = open_dataset(tmp_path, labels={"organ": "kidney", "ignore": "cyst"})
    assert np.array_equal(data.read_masks(data.cases[1]), [KIDNEY])
    assert np.array_equal(data.read_ignored(data.cases[1]), CYST)


@pytest.mark.parametrize(
    "export",
    [
        lambda folder: coco_polygons(folder, cyst=[], kidney=[]),
        lambda folder: yolo(folder, [CORNERS[::2]]),
        lambda folder: labelme(
            folder, [{"label": "x", "points": [[1, 2], [8, 9]], "shape_type": "rectangle"}]
        ),
        lambda folder: cvat(folder, '<box label="x" xtl="1" ytl="2" xbr="8" ybr="9"/>'),
        lambda folder: (
            images(folder),
            write(folder / "a.xml", "<annotation><object><bndbox/></object></annotation>"),
        ),
    ],
)
def test_boxes_alone_are_refused_by_name(tmp_path, export):
    export(tmp_path)
    with pytest.raises(InputError, match="only bounding boxes"):
        open_dataset(tmp_path)


def test_an_object_that_has_only_a_box_is_ignored(tmp_path):
    images(tmp_path)
    content = coco_file()
    content["annotations"][1]["segmentation"] = []
    write(tmp_path / "coco.json", content)
    data = open_dataset(tmp_path)
    assert np.array_equal(data.read_ignored(data.cases[0]), CYST)
    assert data.read_ignored(data.cases[1]) is None


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        ({"cyst": [[1, 2, 3, 4, 5]]}, "annotation 2: a polygon needs three or more points"),
        ({"cyst": [[1e12, 2, 3, 4, 5, 6]]}, "for a.png, a shape lies outside the image"),
        ({"cyst": {"size": SHAPE, "counts": [5, 10**12]}}, "do not add up"),
        ({"cyst": {"size": [9, 9], "counts": [81]}}, "its run lengths are of"),
    ],
)
def test_a_damaged_shape_is_named(tmp_path, regions, cause):
    coco_polygons(tmp_path, **regions)
    with pytest.raises(InputError, match=rf"instances_default\.json.*{cause}"):
        open_dataset(tmp_path)


def test_an_image_that_an_export_lacks_or_misfits_is_named(tmp_path):
    coco_polygons(tmp_path)
    save(tmp_path / "images" / "a.png", picture(shape=(20, 28)))
    with pytest.raises(InputError, match="drawn at 56 × 40, but the image is 28 × 20"):
        open_dataset(tmp_path)
    (tmp_path / "images" / "a.png").unlink()
    with pytest.raises(InputError, match=r"its image a\.png is not in"):
        open_dataset(tmp_path)


def test_an_edited_export_is_read_anew(tmp_path):
    coco_polygons(tmp_path)
    before = open_dataset(tmp_path).fingerprint
    coco_polygons(tmp_path, cyst=[CORNERS.ravel().tolist()])
    data = open_dataset(tmp_path)
    assert data.fingerprint != before
    assert np.array_equal(masks_of(data)["cyst"], KIDNEY)


def test_roboflows_coco_keeps_its_split_and_groups_its_copies(tmp_path):
    parts = {
        "train": ["x_png.rf.01", "x_png.rf.02", "y_png.rf.03"],
        "valid": ["z_png.rf.04"],
        "test": ["w_png.rf.05"],
    }
    for part, names in parts.items():
        for name in names:
            save(tmp_path / part / f"{name}.png", picture(int(name[-1])))
        write(tmp_path / part / "_annotations.coco.json", coco_file(names=names))
    data = open_dataset(tmp_path)
    assert [case.part for case in (*data.cases, *data.test.cases)] == ["train"] * 3 + ["val", "test"]
    assert find_groups(data) == [0, 0, 1, 2]


def test_two_annotators_are_asked_about(tmp_path):
    images(tmp_path)
    write(tmp_path / "anna.json", coco_file())
    write(tmp_path / "ben.json", coco_file(cyst=[CORNERS.ravel().tolist()]))
    assert np.array_equal(masks_of(answered(tmp_path, "Only"))["cyst"], CYST)
    assert np.array_equal(masks_of(open_dataset(tmp_path, masks="ben"))["cyst"], KIDNEY)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_slicers_layers_are_overlapping_structures(tmp_path, count):
    layers = [np.roll(KIDNEY, 2 * k, axis=1) for k in range(count)]
    images(tmp_path, "a")
    save_segments(tmp_path / "a.seg.nrrd", layers, [(f"part {k}", k, 1) for k in range(count)])
    data = open_dataset(tmp_path)
    assert np.array_equal(data.read_masks(data.cases[0]), layers)
    assert not data.exclusive


@pytest.mark.parametrize("second", ["kidney", "stone"])
def test_in_monai_labels_folder_a_segment_goes_by_its_name_beside_plain_labels(tmp_path, second):
    images(tmp_path)
    write(tmp_path / "labels/structures.json", ["kidney", "cyst"])
    save(tmp_path / "labels/final/a.png", np.uint8(KIDNEY + 2 * CYST))
    save_segments(tmp_path / "labels/final/b.nrrd", [CYST + 2 * KIDNEY], [("cyst", 0, 1), (second, 0, 2)])
    data = open_dataset(tmp_path)
    for case, name in enumerate(("kidney", second)):
        held = {structure: mask for structure, mask in masks_of(data, case).items() if mask.any()}
        np.testing.assert_equal(held, {name: KIDNEY, "cyst": CYST})


@pytest.mark.parametrize("name", ["Segmentation", "SegmentationOverlapping"])
def test_a_slice_of_slicers_own_files(real_data, tmp_path, name):
    home = real_data / "exports" / "slicerio"
    scan, volume = (SimpleITK.ReadImage(home / file) for file in ("CTChest4.nrrd", f"{name}.seg.nrrd"))
    fields = {key: volume.GetMetaData(key) for key in volume.GetMetaDataKeys() if key.startswith("Segment")}
    plane = volume[:, :, 16:17]
    for key, value in fields.items():
        plane.SetMetaData(key, value)
    SimpleITK.WriteImage(scan[:, :, 16:17], tmp_path / "ct.nrrd")
    SimpleITK.WriteImage(plane, tmp_path / "ct.seg.nrrd")
    layers, expected = np.atleast_3d(SimpleITK.GetArrayFromImage(plane)[0]), {}
    for key in (key[:-4] for key in fields if key.endswith("_Name")):
        if (region := layers[..., int(fields[f"{key}Layer"])] == int(fields[f"{key}LabelValue"])).any():
            expected[fields[f"{key}Name"].replace(" ", "_").lower()] = region
    assert len(expected) > 3
    np.testing.assert_equal(masks_of(open_dataset(tmp_path)), expected)


@pytest.mark.parametrize(
    ("folder", "layout", "structures"),
    [
        ("coco_dataset", "COCO", ["a", "b"]),
        ("cvat_dataset/for_images/export_project", "CVAT", ["label1"]),
        ("voc_dataset", "Pascal VOC", ["label_2"]),
    ],
)
def test_datumaros_exports(real_data, folder, layout, structures):
    data = open_dataset(real_data / "exports" / "datumaro" / folder)
    assert (data.layout, data.structures) == (layout, structures)


@pytest.mark.parametrize(
    ("said", "name"), [({"labels": ["cyst"]}, "cyst"), ({"text": ["big"]}, "foreground")]
)
def test_label_studio_may_keep_a_regions_label_apart(tmp_path, said, name):
    shape = {"points": (100 * CORNERS / [WIDTH, HEIGHT]).tolist()}
    results = [{"id": "r", "type": "polygon", "value": shape}, {"id": "r", "type": "", "value": shape | said}]
    studio_tasks(tmp_path, [{"id": 1, "result": results}])
    np.testing.assert_equal(masks_of(open_dataset(tmp_path)), {name: KIDNEY})


def test_a_region_that_cannot_be_read_is_not_dropped(tmp_path):
    result = {"type": "bitmasklabels", "value": {"imageDataURL": "", "bitmasklabels": ["cyst"]}}
    studio_tasks(tmp_path, [{"id": 1, "result": [result]}])
    with pytest.raises(InputError, match="task 1: regions of type bitmasklabels are not read"):
        open_dataset(tmp_path)


def test_naming_an_export_chooses_it_over_mask_files(tmp_path):
    coco_polygons(tmp_path)
    for name in NAMES:
        save(tmp_path / "masks" / f"{name}.png", box())
    assert open_dataset(tmp_path).structures == ["foreground"]
    assert open_dataset(tmp_path / "annotations" / "instances_default.json").structures == ["kidney", "cyst"]
