import pytest

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.engine.store import Store
from tests.helpers import block, blocks_of, html, pages_of, pixels_of, rows, write_zim

GREEN, RED, BLUE = "#10b010", "#d01010", "#1010d0"


def open_corpus(path, store):
    return Corpus(path, CorpusSpec(), Store(store))


def all_pages(corpus):
    return [page for part in corpus.parts() for page in part.payload[0].pages(part.payload[1])]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    body = f'<div class="mark"></div><img src="../dot.svg"><div class="navbox">{block(RED)}</div>'
    entries = {
        "AC/DC": ("AC/DC", "text/html", html(body, '<link rel="stylesheet" href="../a|b.css">')),
        "St._Louis": ("St. Louis", "text/html", html("A city")),
        "Zürich": ("Zürich", "text/html", html("Another")),
        "Old_Zürich": (
            "Old Zürich",
            "text/html",
            html("", """<meta http-equiv="refresh" content="0;URL='./Z%C3%BCrich#Old'">"""),
        ),
        "a|b.css": ("", "text/css", f".mark{{height:50px;background:{GREEN}}}"),
        "dot.svg": (
            "",
            "image/svg+xml",
            f'<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><rect width="40" height="40" fill="{BLUE}"/></svg>',
        ),
    }
    redirects = [("ACDC", "AC/DC"), ("Saint_Louis", "St._Louis")]
    return write_zim(tmp_path_factory.mktemp("zim") / "three.zim", entries, redirects)


def test_only_articles_are_pages_and_they_get_their_assets(cli, archive):
    folder = cli("render", f"corpus.path={archive}")
    assert {source: page["title"] for source, page in pages_of(folder).items()} == {
        "AC/DC": "AC/DC",
        "St._Louis": "St. Louis",
        "Zürich": "Zürich",
    }
    pixels = pixels_of(folder, "AC/DC")
    assert blocks_of(pixels, GREEN) and blocks_of(pixels, BLUE) and not blocks_of(pixels, RED)
    assert blocks_of(pixels_of(cli("render", f"corpus.path={archive}", "render.strip_navigation=false"), "AC/DC"), RED)


def test_gold_names_resolve_through_redirects_and_stubs(archive, store):
    corpus = open_corpus(archive, store)
    ids = {page.title: [page.name] for page in all_pages(corpus)}
    expected = {
        "https://en.wikipedia.org/wiki/ACDC": ids["AC/DC"],
        "https://en.wikipedia.org/wiki/AC/DC#History": ids["AC/DC"],
        "https://en.wikipedia.org//w/index.php?title=Saint_Louis&amp;oldid=1": ids["St. Louis"],
        "https://en.wikipedia.org/wiki/Z%C3%BCrich": ids["Zürich"],
        "Old Zürich": ids["Zürich"],
        "St. Louis": ids["St. Louis"],
    }
    assert corpus.locate([*expected, "Louis", "dot.svg"]) == expected


def test_a_cut_off_archive_is_refused(refusal, archive, tmp_path):
    (tmp_path / "cut.zim").write_bytes(archive.read_bytes()[:600])
    assert "not a whole ZIM" in refusal("render", f"corpus.path={tmp_path / 'cut.zim'}")


@pytest.mark.parametrize(
    ("name", "articles", "title"),
    [
        ("wikipedia_en_ray_charles_maxi_2023-09.zim", 139, "Ray Charles"),
        ("wikipedia_en_ray_charles_2015-06.zimaa", 85, "Ray Charles"),
        ("wikipedia_en_100_mini_2022-10.zim", 101, "Time zone"),
        ("wikipedia_fr_test_2017-07.zim", 4, "Orbite héliosynchrone"),
        ("withns/wikibooks_be_all_nopic_2017-02.zim", 66, "Руская кухня"),
        ("nons/wikibooks_be_all_nopic_2017-02_splitted.zimaa", 66, "Руская кухня"),
        ("noTitleListingV0/wikibooks_be_all_nopic_2017-02.zim", 66, "Руская кухня"),
    ],
)
def test_real_archives_give_each_article_once(data, store, name, articles, title):
    corpus = open_corpus(data / "zim" / name, store)
    pages = all_pages(corpus)
    assert len(pages) == len({page.id for page in pages}) == articles
    assert corpus.locate([title]) == {title: [page.name for page in pages if page.title == title]}


@pytest.mark.slow
def test_a_real_wikipedia_is_rendered_embedded_and_indexed(cli, data):
    overrides = [f"corpus.path={data / 'zim/wikipedia_en_ray_charles_maxi_2023-09.zim'}", "models=tiny", "workers=2"]
    index, tiles = cli("index", *overrides), cli("render", *overrides)
    assert [page["status"] for page in pages_of(tiles).values()] == ["ok"] * 139
    units = rows(tiles / "units.parquet")
    assert sorted(row["unit_id"] for row in rows(index / "ids.parquet")) == sorted(row["unit_id"] for row in units)
    assert sum(row["size"] for row in units) / len(units) <= 100_000
