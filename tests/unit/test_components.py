import pickle
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import pixelrag
from pixelrag.engine.cache import Cache
from pixelrag.engine.catalogue import Catalogue, Choice
from pixelrag.engine.provenance import class_identity
from pixelrag.engine.stage import Context, Outcome, Stage, keyed
from pixelrag.engine.store import Store
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.qa.reader.evidence import Place, Shown, apply_transform
from pixelrag.types import ImageFile, png_bytes


class Halves(pixelrag.Chunker):
    tokens: int
    source: str = ""
    log: pixelrag.Unkeyed[str] = ""

    def __call__(self, text):
        return [text[: self.tokens], text[self.tokens :]]


class Fixed(Halves):
    tokens = 2


class Costly:
    needs_gpu = True

    def __init__(self, token):
        raise AssertionError("made while planning")

    def __call__(self, text):
        return [text]


@pytest.fixture
def create(tmp_path):
    def made(name, kind=pixelrag.Chunker, **arguments):
        choice = Choice.model_validate({"_target_": f"{__name__}.{name}", **arguments})
        return Catalogue({}, tmp_path / "cache").create(kind, choice, "mine", tokens=1)

    return made


def test_a_setting_without_a_default_comes_from_its_section(create):
    assert [create(*given)("abc") for given in (["Halves"], ["Fixed"])] == [["a", "bc"], ["ab", "c"]]
    assert pickle.loads(pickle.dumps(create("Halves", tokens="3")))("abcd") == ["abc", "d"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Halves", {"token": 1}, "Did you mean mine.tokens"),
        ("Halves", {"tokens": "many"}, "mine.tokens: Input should be a valid integer"),
        ("Costly", {}, "needs the argument token"),
        ("Absent", {}, "cannot be found"),
        ("Halves", {"kind": pixelrag.Parser}, "of the kind chunker"),
        ("Costly", {"kind": pixelrag.Retriever, "token": 1}, "needs the methods build and search"),
    ],
)
def test_a_mistake_is_named(create, name, arguments, message):
    with pytest.raises(pixelrag.UserError, match=message):
        create(name, **arguments)


def test_a_plain_class_is_not_made_for_a_key_and_its_arguments_are_not_shown(create):
    component = pickle.loads(pickle.dumps(create("Costly", token="hunter2")))
    assert component.needs_gpu and "hunter2" not in str(keyed(component))
    assert keyed(component) != keyed(create("Costly", token="other"))


def test_files_count_by_content_and_not_by_place_unless_unkeyed(create, tmp_path):
    first, second = (tmp_path / place / "model" for place in "ab")
    for folder in (first, second):
        folder.mkdir(parents=True)
        (folder / "weights").write_text("1")
    before = keyed(create("Halves", source=str(first)))
    assert before == keyed(create("Halves", source=str(second), log=str(first)))
    (first / "weights").write_text("2")
    assert before != keyed(create("Halves", source=str(first)))


def test_a_users_class_follows_the_versions_of_our_bases_and_not_how_they_are_arranged():
    def identity(**between):
        ours = type("Ours", (pixelrag.Chunker,), {"__module__": "pixelrag.somewhere", **between})
        return class_identity(type("Mine", (ours,), {"__module__": __name__}))

    assert identity() == class_identity(type("Mine", (pixelrag.Chunker,), {"__module__": __name__}))
    assert identity(version=2) != identity()


@dataclass(frozen=True, eq=False)
class Nothing(Stage):
    name = "nothing"

    def build(self, job):
        return Outcome()


def test_a_subclass_of_a_stage_has_its_own_key():
    assert type("Other", (Nothing,), {})().key != Nothing().key


def test_a_missing_column_is_never_filled_by_a_default(tmp_path):
    @dataclass
    class Old:
        name: str

    @dataclass
    class New(Old):
        score: float = 0

    write_rows(tmp_path / "table.parquet", Old, [Old("a")])
    with pytest.raises(pixelrag.UserError, match="no column score"):
        list(read_rows(tmp_path / "table.parquet", New))


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.text(), st.integers(0, 40)), min_size=1))
def test_the_cache_keeps_the_newest_whole_value_however_writes_were_cut(tmp_path_factory, writes):
    context = Context(Store(tmp_path_factory.mktemp("cache")))
    cache = Cache(context, "kind", 1, "model")
    for name, value, kept in writes:
        cache.put(name, [value])
        [segment] = cache.folder.iterdir()
        with segment.open("ab") as file:  # as a kill or a full disk leaves it
            file.write((b"\n" + f'{name} {2**63} ["never finished, whatever is kept of it"'.encode())[:kept])
    cache.put("last", 0)
    fresh = Cache(context, "kind", 1, "model")
    assert {name: fresh.get(name) for name, *_ in writes} == {name: [value] for name, value, _ in writes}
    assert Cache(context, "kind", 2, "model").get("last") is None
    assert Cache(replace(context, rebuilt_at=2**63), "kind", 1, "model").get("last") is None


def test_stored_bytes_cannot_go_stale():
    class Shrink(pixelrag.Transform):
        def __call__(self, question, evidence):
            evidence[0].image.thumbnail((4, 4))
            return evidence

    piece = pixelrag.Evidence.from_file(data := png_bytes(Image.new("RGB", (8, 8))))
    assert ImageFile.of(piece.picture).data == data and replace(piece, image=None).picture is None
    [shrunk] = apply_transform(Shown(pixelrag.Content("?"), [piece]), Shrink()).evidence
    assert ImageFile.of(shrunk.picture).decode().size == (4, 4)


def test_a_crop_keeps_its_place_on_the_page_under_a_band_and_after_scaling():
    tile = pixelrag.Evidence(image=Image.new("RGB", (100, 60)), places=(Place("p-1", "p", (0, 100, 200, 200)),))
    assert tile.cropped((10, 20, 50, 30)).places == (Place("p-1", "p", (20, 120, 100, 140)),)
    assert tile.cropped((0, 0, 100, 60)).places == tile.places
