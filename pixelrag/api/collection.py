"""An indexed corpus that is open for searches and questions."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, overload

from pixelrag.api.documents import Changes, Document
from pixelrag.api.editing import opened, refreshed, with_added, with_removed
from pixelrag.api.hits import Answer, Hit, Hits
from pixelrag.api.metadata import checked_metadata
from pixelrag.api.searcher import NOTHING_TO_READ, Searcher
from pixelrag.api.state import State
from pixelrag.config.compose import python_config
from pixelrag.demo.files import write_demo
from pixelrag.models.chat.base import ChatError
from pixelrag.models.specs import Role
from pixelrag.pipeline.overlay import overlay
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import Content, UserError, open_picture, upright_on_white

if TYPE_CHECKING:
    from PIL.Image import Image

    from pixelrag.retrieval.embedding.vectors import Floats

    Picture = str | os.PathLike[str] | Image
    Item = str | os.PathLike[str] | Image | Content
    """Text, a picture as a path or an image, or both."""

PathLike = str | os.PathLike[str]
Filter = Mapping[str, Any] | None


class Collection:
    """An indexed corpus that can be searched, asked and changed. `pixelrag.build` and `pixelrag.open_run` return one.

    Close it when you are done, or use it in a `with` block. Threads may share it. A call that is under way during a
    change goes on seeing the documents as they were when it began.
    """

    def __init__(self, spec: RunSpec) -> None:
        with _script_hidden():
            state = opened(spec)
        self.system = state.name
        """The name of the system that searches."""
        self._state: State | None = state
        self._users = Counter([state])
        """The calls that are under way on each state, and one more for the current state."""
        self._counting, self._changing = threading.Lock(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the models and indexes, once the calls that are under way have ended."""
        with self._changing:
            self._switch(None)

    def __len__(self) -> int:
        """Counts the documents. A PDF counts once, however many pages it has."""
        with self._current() as state:
            return state.document_count

    def __iter__(self) -> Iterator[Document]:
        """Goes through `documents()`."""
        return iter(self.documents())

    def __contains__(self, document: object) -> bool:
        """Whether it has a document of this source."""
        source = getattr(document, "source", document)
        return isinstance(source, str | os.PathLike) and bool(self.documents({"source": {"eq": os.fspath(source)}}))

    def documents(self, where: Filter = None) -> list[Document]:
        """Lists the documents, sorted by source. With `where`, it lists those in which anything matches that filter."""
        with self._current() as state:
            return state.documents(state.filter(where))

    @overload
    def search(  # type: ignore[overload-overlap]
        self, text: str = "", image: "Picture | None" = None, k: int | None = None, *, where: Filter = None
    ) -> Hits: ...

    @overload
    def search(
        self, text: "Iterable[Item]", image: None = None, k: int | None = None, *, where: Filter = None
    ) -> list[Hits]: ...

    def search(
        self, text: Any = "", image: "Picture | None" = None, k: int | None = None, *, where: Filter = None
    ) -> Hits | list[Hits]:
        """Finds the best `k` hits for text, a picture or both, among the documents that match the filter `where`.

        Given a list of queries, it returns a list of hits for each.
        """
        if not isinstance(text, str) and image is not None:
            raise UserError("In a batch, give each picture in the list: alone, or as pixelrag.Content(text, image).")
        queries = [Content(text, _picture(image))] if isinstance(text, str) else list(map(_content, _several(text)))
        with self._current() as state:
            checked = state.filter(where)
            found = (
                state.search_batch(queries, k, checked) if isinstance(state, Searcher) else [Hits() for _ in queries]
            )
        return found[0] if _is_one(text) else found

    def ask(
        self, question: str, image: "Picture | None" = None, k: int | None = None, *, where: Filter = None
    ) -> Answer:
        """Searches for the question as `search` does, and has the reader answer it from the best `k` hits."""
        if not question.strip():
            raise UserError("The question is empty.")
        asked = Content(question, _picture(image))
        with self._current() as state:
            checked, searcher = state.filter(where), _searcher_of(state)
            hits = searcher.search(asked, k, checked)
            if not hits and (checked or searcher.is_filtered):  # the reader would answer from memory alone
                raise UserError(NOTHING_TO_READ)
            try:
                return searcher.answer(asked, hits)
            except ChatError as error:
                raise UserError(f"The reader failed: {error}") from error

    def encode(self, items: "Item | Iterable[Item]", role: Role = "query") -> "Floats | list[Floats]":
        """Embeds texts or pictures as this collection embeds queries, or with `role="document"` as it embeds documents.

        The vectors have length 1, and their shape is [items, dimension], or [dimension] for a single item. Late
        interaction gives an array of [vectors, dimension] for each item.
        """
        with self._current() as state:
            vectors = _searcher_of(state).encode(list(map(_content, _several(items))), role)
        return vectors[0] if _is_one(items) else vectors

    def refresh(self) -> Changes:
        """Reads the folder and the table of metadata again, and updates the index. Only what is new is embedded."""
        return self._change(refreshed)

    def add(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        source: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Changes:
        """Adds a file or several, and refreshes. A file from outside the corpus's folder is copied into the store.

        The document is named after its file. `source` gives it another name, and replaces any document that has that
        name. `metadata` gives it fields for `where`.
        """
        files = [Path(_path(path, "add")).expanduser().absolute() for path in _several(paths)]
        if source is not None and not (len(files) == 1 and isinstance(source, str) and source.strip()):
            raise UserError("source= takes the name for one file.")
        fields = None if metadata is None else checked_metadata(metadata)
        return self._change(partial(with_added, paths=files, source=source, metadata=fields))

    def remove(self, sources: PathLike | Document | Hit | Iterable[PathLike | Document | Hit]) -> Changes:
        """Removes a document or several, and refreshes. They stay out until `add` brings them back.

        Your own files are not touched. The store's copy of a file that was added from outside is deleted.
        """
        names = [_path(getattr(item, "source", item), "remove") for item in _several(sources)]
        return self._change(partial(with_removed, names=names))

    def _change(self, change: Callable[[State], State]) -> Changes:
        with self._changing, self._current() as before, _script_hidden():
            if (after := change(before)) is before:
                return Changes()
            self._switch(after)
            return after.changes_since(before)

    @contextmanager
    def _current(self) -> Iterator[State]:
        with self._counting:
            if (state := self._state) is None:
                raise UserError("This collection is closed.")
            self._users[state] += 1
        try:
            yield state
        finally:
            self._release(state)

    def _switch(self, state: State | None) -> None:
        with self._counting:
            before, self._state = self._state, state
            if state:
                self._users[state] += 1
        if before:
            self._release(before)

    def _release(self, state: State) -> None:
        with self._counting:
            self._users[state] -= 1
            if self._users[state]:
                return
            del self._users[state]
        state.close()


def build(
    corpus: PathLike, *, models: str | Mapping[str, Any] = "small", store: PathLike = "store", **settings: Any
) -> Collection:
    """Indexes a corpus and opens it for searches. Work that is already in the store is not done again.

    `settings` are config keys, as in `tiles={"height": 512}`.
    """
    place = {"corpus": {"path": os.fspath(corpus)}, "store": os.fspath(store)}
    spec = python_config(overlay(place | {"models": models}, settings))
    write_demo(spec.demo)
    return Collection(spec)


def open_run(folder: PathLike, **settings: Any) -> Collection:
    """Opens a finished run for searches, with the corpus, models and indexes that it was scored with.

    `settings` change its config. For example, `systems="text"` chooses which of its systems searches.
    """
    return Collection(python_config(settings | {"run": os.fspath(folder)}))


_hiders: list[ModuleType] = []
"""The real `__main__`, once for each thread that is within `_script_hidden`."""
_hiding = threading.Lock()


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A worker process would otherwise run the user's script again, unless it has a `__main__` guard."""
    with _hiding:
        _hiders.append(_hiders[0] if _hiders else sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        with _hiding:
            script = _hiders.pop()
            if not _hiders:
                sys.modules["__main__"] = script


def _searcher_of(state: State) -> Searcher:
    if not isinstance(state, Searcher):
        raise UserError("This collection has no documents left. Add one first.")
    return state


def _is_one(given: object) -> bool:
    return isinstance(given, str) or not isinstance(given, Iterable)


def _several(given: Any) -> list[Any]:
    return [given] if _is_one(given) else list(given)


def _path(given: object, method: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"{method} takes a path or a list of them, not {given!r:.80}.")
    return os.fspath(given)


def _content(item: object) -> Content:
    from PIL.Image import Image

    if isinstance(item, Content):
        return Content(item.text, _picture(item.image))
    if not isinstance(item, str | os.PathLike | Image):
        raise UserError(f"Give text, a picture as a Path or an image, or a pixelrag.Content, not {item!r:.80}.")
    return Content(item) if isinstance(item, str) else Content(image=_picture(item))


def _picture(image: "Picture | None") -> "Image | None":
    if not isinstance(image, str | os.PathLike):
        return image and upright_on_white(image)
    try:
        return open_picture(Path(image).expanduser())
    except OSError as error:
        raise UserError(f"The picture {image} cannot be read: {error}") from error
