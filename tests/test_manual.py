import os
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from monai_shapes.commands.cli import _parser
from tests.commands import BUNDLES, REPOSITORY, shell

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *BUNDLES.glob("*/docs/*.md")]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(REPOSITORY)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_and_their_options_exist(page):
    text = text_of(page).replace("\\\n", " ")
    for command in re.findall(r"^ *monai-shapes ([a-z-]+ .*)", text, re.MULTILINE):
        words = shlex.split(command.partition(" # ")[0])
        _parser(words).parse_args(words)
    for module in re.findall(r"python -m (scripts[a-z_.]*[a-z])\b(?!\.)", text):
        path = REPOSITORY.joinpath(*module.split("."))
        assert path.is_dir() or path.with_suffix(".py").exists(), module


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", text_of(REPOSITORY / "README.md")))
    assert listed == {page.name for page in REPOSITORY.glob("docs/*.md")}


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", text_of(REPOSITORY / "docs/tutorial.md"), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = shell(["bash", "-ec", script], tmp_path, PATH=path).stdout
    assert pd.read_csv(tmp_path / "runs/first/scores.csv")["dice"].mean() > 0.8
    for name in (
        "monai-shapes-check/contact_sheet.jpg",
        "runs/first/report.html",
        "runs/first/paper/methods.md",
    ):
        assert (tmp_path / name).exists()
    assert pd.read_csv(tmp_path / "predictions/measurements.csv")["unit"].tolist() == ["mm"] * 8
    assert pd.read_csv(tmp_path / "predictions/review.csv")["expected_dice"].between(0.5, 1).all()
    assert "Verdict" in output
