import pytest

from monai_shapes.data.dataset import find_images, open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.errors import InputError
from tests.data.makers import box, picture, save

TABLE = """image,left lung,heart,group,fold,spacing
images/é0.png,masks/a.png,masks/a.png,P1,1,0.25
images/é1.png,masks/a.png,none,p1,1,0.25
images/é2.png,masks/a.png,masks/a.png,007,2,0.5
"""


@pytest.fixture
def opened(tmp_path):
    for index in range(3):
        save(tmp_path / "images" / f"é{index}.png", picture(index))
    save(tmp_path / "masks" / "a.png", box())

    def open_table(text, encoding="utf-8"):
        (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
        return open_dataset(tmp_path)

    return open_table


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.replace("\n", "\r\n"), "utf-8-sig"),
        (TABLE.replace("\n", "\r"), "utf-8"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.replace(",", ";").replace("0.25", "0,25").replace("0.5", "0,5"), "cp1252"),
        (TABLE.replace(",", " , ").replace("/", "\\"), "utf-8"),
        (TABLE.replace("image,left lung,heart,group", '"Image","Left Lung",HEART,Patient ID'), "utf-8"),
        ("Our images, 2024,,,,\n,,,,,\n" + TABLE.replace("\n", ",,\n\n"), "utf-8"),
        (TABLE.replace("images/é", "Images/E\u0301").replace("a.png", "A.PNG"), "utf-8"),
        ("sep=;\n" + TABLE.replace(",", ";").replace(";1;", ";1.0;"), "utf-8"),
        (TABLE.replace("\n", ",seen 1/2\n").replace("seen 1/2", "notes", 1), "utf-8"),
    ],
)
def test_the_table_reads_as_spreadsheets_save_it(opened, text, encoding):
    data = opened(text, encoding)
    assert data.structures == ["left_lung", "heart"]
    assert [case.spacing for case in data.cases] == [(0.25, 0.25), (0.25, 0.25), (0.5, 0.5)]
    assert data.read_masks(data.cases[1]).any(axis=(1, 2)).tolist() == [True, False]
    splits = assign_folds(data, folds=2)
    assert splits.to_dict("list") == {
        "case": ["é0", "é1", "é2"],
        "image": ["images/é0.png", "images/é1.png", "images/é2.png"],
        "group": [0, 0, 1],
        "fold": [0, 0, 1],
    }


def test_inference_skips_no_image_for_a_fault_of_the_table(opened, tmp_path):
    (tmp_path / "cases.csv").write_text(TABLE.replace("none", "").replace("é2", "é0"), "utf-8")
    assert list(find_images(tmp_path)) == ["é0", "é1", "é2"]


def test_spacing_along_x_is_between_columns(opened):
    assert opened("image,mask,spacing_x,spacing_y\nimages/é0.png,masks/a.png,1,2").cases[0].spacing == (2, 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("none", "", "line 3: the cell `heart` is empty"),
        ("0.5", "wide", "line 4: `spacing` is 'wide'"),
        ("0.5", "0,5", "line 4: it has more cells"),
        (",2,", ",test,", "line 4: the fold 'test'"),
        ("é1", "é0", "é0.png: it is listed 2 times"),
        ("é1", "gone", "gone.png: No such file"),
        ("image,", "file,", "no row names a column `image`"),
        ("left lung", "Heart", "`heart` is there twice"),
    ],
)
def test_a_bad_cell_is_named(opened, old, new, cause):
    with pytest.raises(InputError, match=cause):
        opened(TABLE.replace(old, new))


def test_given_folds_must_be_complete_and_keep_groups_whole(opened):
    with pytest.raises(InputError, match="gives 2 folds, not 5"):
        assign_folds(opened(TABLE))
    with pytest.raises(InputError, match="missing for é2"):
        assign_folds(opened(TABLE.replace(",2,", ",,")), folds=2)
    torn = opened(TABLE.replace("p1,1", "p1,2"))
    with pytest.raises(InputError, match=r"é0 \(fold 1\), é1 \(fold 2\)"):
        assign_folds(torn, folds=2)
    assert assign_folds(torn, folds=2, split="random")["fold"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("column", "name"), [("очаг", "a"), ("lesion", "№1"), ("läsion", "é"), ("病灶", "图")]
)
def test_valid_utf8_is_never_taken_for_windows_1252(opened, tmp_path, column, name):
    save(tmp_path / f"{name}.png", picture())
    data = opened(f"image,{column}\n{name}.png,masks/a.png")
    assert (data.structures, data.cases[0].name) == ([column], name)


def test_rows_of_one_image_give_the_pieces_of_its_mask(opened, tmp_path):
    save(tmp_path / "masks" / "b.png", box()[::-1])
    data = opened("image,lesion\nimages/é0.png,masks/a.png\nimages/é0.png,masks/b.png")
    assert [data.read_masks(case).sum() for case in data.cases] == [2 * 16 * 18]
