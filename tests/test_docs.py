import re
from pathlib import Path

import pytest

import pixelrag
from docs import reference
from pixelrag.corpus import render, units

ROOT = Path(__file__).parent.parent


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings
            ]


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_current(name):
    assert (ROOT / "docs" / name).read_text() == reference.PAGES[name](), "run: make reference"


def test_every_public_name_has_a_docstring():
    assert not [name for name in pixelrag.__all__ if (getattr(pixelrag, name).__doc__ or name).startswith(name)]


def test_the_front_page_lists_every_other():
    listed = re.findall(r"\]\(([\w-]+)\.md\)", (ROOT / "docs/index.md").read_text())
    assert {*listed, "index"} == {page.stem for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize(
    ("rate", "wording"),
    [
        (render.SPEED, r"to lossless WebP \|.*\| (\S+) \("),
        (render.WORDS_KB, r"words take a further (\S+) KB"),
        (units.TILE_KB, r"All five \|.*\| (\S+) \|"),
    ],
)
def test_plans_use_the_measured_rates(rate, wording):
    measurements = re.sub(r"\n(?!\|)", " ", (ROOT / "docs/measurements.md").read_text())
    assert float(re.search(wording, measurements)[1]) == rate.value
