import cv2
import numpy as np
import pytest

from monai_shapes.commands import measure as command
from monai_shapes.commands.cli import main
from monai_shapes.data.phantoms import write_phantoms
from monai_shapes.errors import InputError
from monai_shapes.metrics import oddness
from monai_shapes.metrics.signature_distance import signature_distance
from monai_shapes.tables import read_table


def ovals(count):
    random = np.random.default_rng(0)
    axes = random.integers([30, 20], [50, 30], (count, 2)).tolist()
    canvas = np.zeros((160, 160), np.uint8)
    return [
        cv2.ellipse(canvas.copy(), (80, 80), own, random.uniform(0, 180), 0, 360, 255, -1) for own in axes
    ]


@pytest.fixture
def masks(tmp_path):
    *usual, spur, half = ovals(22)
    cv2.line(spur, (80, 80), (150, 120), 255, 3)
    half[80:] = 0
    named = {f"oval {index}": mask for index, mask in enumerate(usual)}
    (folder := tmp_path / "masks").mkdir()
    for name, mask in (named | {"=spur": spur, "$half^{$": half, "empty": 0 * half}).items():
        cv2.imwrite(str(folder / f"{name}.png"), mask)
    return folder


def test_planted_mistakes_are_the_oddest_and_distances_are_those_of_the_scores(masks, tmp_path):
    main(["measure", str(masks), "--output_dir", str(out := tmp_path / "out"), "--spacing", "[0.5,0.2]"])
    shapes, sizes, distances = (read_table(out / f"{n}.csv") for n in ("shapes", "measurements", "distances"))
    assert set(shapes["case"][:2]) == {"=spur", "$half^{$"}
    assert list(shapes.loc[shapes["oddness"].isna(), "case"]) == ["empty"]
    assert sizes.set_index("case")["area"]["oval 0"] == pytest.approx(
        np.count_nonzero(ovals(22)[0]) / 10, rel=1e-9
    )
    assert len(distances) == 22 * 21 / 2
    for row in distances[1::12].itertuples():
        pair = (cv2.imread(str(masks / f"{case}.png"), 0) > 0 for case in (row.case, row.other_case))
        assert row.distance == pytest.approx(signature_distance(*pair), abs=2e-4)
    assert cv2.imread(str(out / "shapes.png")).std() > 20


def test_past_the_limit_there_is_oddness_and_no_table_of_distances(masks, monkeypatch):
    command.measure(masks, output_dir=masks)
    monkeypatch.setattr(oddness, "MOST_COMPARED", 12)
    command.measure(masks, output_dir=masks)
    shapes = read_table(masks / "shapes.csv")
    assert (set(shapes["case"][:2]), len(shapes)) == ({"=spur", "$half^{$"}, 23)
    assert not (masks / "distances.csv").exists()


def test_a_labelled_data_set_and_its_folders_of_masks_give_the_same(tmp_path):
    data = write_phantoms(tmp_path / "data", count=6, structures=2)
    tables = []
    for source in (data, data / "masks"):
        command.measure(source, output_dir=tmp_path / "out")
        tables.append(read_table(tmp_path / "out" / "measurements.csv").set_index(["case", "structure"]))
    assert len(tables[0]) == 12
    assert tables[0].sort_index().equals(tables[1].sort_index())


@pytest.mark.parametrize("name", ["oval 0", "empty"])
def test_one_mask_is_measured_and_has_no_oddness(masks, tmp_path, name):
    command.measure(masks / f"{name}.png", output_dir=tmp_path / "out")
    assert read_table(tmp_path / "out" / "shapes.csv")["oddness"].isna().tolist() == [True]


def test_a_users_file_stays_and_a_damaged_mask_is_named(masks, tmp_path):
    (tmp_path / "shapes.csv").write_text("mine")
    with pytest.raises(InputError, match=r"shapes\.csv would be replaced"):
        command.measure(masks, output_dir=tmp_path)
    (masks / "torn.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"torn\.png"):
        command.measure(masks, output_dir=tmp_path / "out")
