import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from PIL import Image

from monai_shapes.errors import InputError
from monai_shapes.files import read_json, write_json
from monai_shapes.metrics.measures import MEASURES
from monai_shapes.reports.report import write_report
from monai_shapes.reports.summary import summarise


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.pieces = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)

    def chart_text(self):
        charts = [base64.b64decode(s.split(",")[1]) for s in self.sources if s.startswith("data:image/svg")]
        return " ".join(text for chart in charts for text in ElementTree.fromstring(chart).itertext())


def test_report_is_one_offline_file_with_the_scores_of_every_fold(make_run, make_scores):
    scores = make_scores()
    scores.loc[0, ["shape_fault", "pieces"]] = 1, 3
    run = make_run("run", scores)
    (run / "fold_0" / "pictures").mkdir()
    Image.new("RGB", (4, 4)).save(run / "fold_0" / "pictures" / "Level sets.png")
    readouts = {"contour": summarise(scores.assign(dice=0.123))}
    write_json(run / "summary.json", read_json(run / "summary.json") | {"readouts": readouts})
    page = Page(write_report(run))

    assert len(page.sources) == 2 + 45 + 1
    assert all(source.startswith("data:image/") for source in page.sources)
    assert f"all 60 {scores['dice'].mean():.3f}" in page.text
    for fold, dice in scores.groupby("fold")["dice"].mean().items():
        assert f"{fold} 12 {dice:.3f}" in page.text
    for expected in (
        "5-fold",
        "Shape faults: 1 ",
        "wrong in 1 mask.",
        "contour 0.123",
        "Level sets",
        "monai.bundle run training",
    ):
        assert expected in page.text
    assert "optimistic" not in page.text


def test_names_stay_text_in_the_page_and_its_charts(make_run, make_scores):
    structures = ("$\\bad{$ <b>", "_côté 肺", "mean")
    scores = make_scores(cases=10, structures=structures, folds=1)
    scores["case"] = scores["case"].replace("case 0", '"><script>é $x$.v2')
    page = Page(write_report(make_run("run", scores)))
    assert not page.tags & {"script", "b"}
    assert '"><script>é $x$.v2' in page.text
    assert all(name in page.text and name in page.chart_text() for name in structures)


def test_unfinished_run_names_its_folds_and_a_leaking_split(make_run, make_scores):
    scores = make_scores()
    scores.loc[0, "fold"] = 1
    page = Page(write_report(make_run("run", scores, finished=[1, 3])))
    assert "folds 1, 3 of 5 finished" in page.text
    assert "optimistic: 2 images" in page.text


def test_training_on_everything_shows_curves_and_no_scores(make_run, make_scores):
    page = Page(write_report(make_run("run", make_scores(), finished=[])))
    assert "there are no scores" in page.text
    assert "Training loss" in page.chart_text()
    assert "Dice" not in page.text + page.chart_text()


def test_evaluation_ranks_its_overlays_and_has_no_curves(make_run, make_scores):
    scores = make_scores(cases=9, folds=1)
    page = Page(write_report(make_run("run", scores, trained=False)))
    ranked = scores.sort_values("dice")["case"].tolist()
    for rank, case in (("lesion", ranked[0]), ("Median cases", ranked[4]), ("Best cases", ranked[8])):
        assert f"{rank} {case} Dice" in page.text
    assert "evaluation of a trained bundle" in page.text
    assert "Learning curves" not in page.text


def test_a_leak_is_told_before_any_score(make_run, make_scores):
    run = make_run("run", make_scores(cases=4, folds=1), trained=False, notes=["Leak: it saw 3 images."])
    text = Page(write_report(run)).text
    assert text.index("Leak: it saw 3 images.") < text.index("Dice")


def test_images_without_any_structure_give_false_alarms_alone(make_run, make_scores):
    scores = make_scores(cases=4, folds=1).assign(true_pixels=0, false_alarm=1, **dict.fromkeys(MEASURES))
    page = Page(write_report(make_run("run", scores, trained=False)))
    assert "False alarms: 4" in page.text
    assert "false alarms are not measured" not in page.text
    assert "nan" not in page.text.split()


def test_the_title_names_the_run_and_the_failures_come_before_any_table(make_run, make_scores):
    scores = make_scores(structures=("heart", "lung"))
    small = scores.index[scores["structure"] == "lung"][:15]
    scores.loc[small, ["dice", "true_pixels"]] = 0.0, 10
    scores.loc[small[:2], "missed"] = 1
    path = write_report(make_run("first try", scores))
    assert "<title>first try: conformal_unet on phantoms</title>" in path.read_text(encoding="utf-8")
    top = Page(path).text.partition("Mean (95% CI)")[0]
    for expected in (
        "below 0.5 for 15 of 120 masks (12%): 2 empty, and 13 wholly in the wrong place",
        "hardest structure is lung",
        "smallest quarter of objects has a Dice of 0.000",
        "No case lacks a structure, so false alarms are not measured",
    ):
        assert expected in top


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"summary\.json"):
        write_report(tmp_path)
