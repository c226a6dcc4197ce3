"""From one state of a collection to the next. An edit is stored only once the index that has it is built."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from pixelrag.api.metadata import Metadata, source_key
from pixelrag.api.searcher import Searcher
from pixelrag.api.state import State
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.edits import EditFolder, Edits
from pixelrag.corpus.sources.files import FileSource
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import UserError

log = logging.getLogger(__name__)

Edit = Callable[[Corpus, EditFolder, Edits], set[str]]
"""Changes the edits in place, given the folder as it now is. Returns the sources that it added."""


def opened(spec: RunSpec) -> State:
    state = State(spec)
    return state if state.listing.is_emptied else Searcher(*state.successor(state.listing))


def refreshed(state: State) -> State:
    return _next_state(state)


def _next_state(state: State, folder: Corpus | None = None, edits: Edits | None = None) -> State:
    if (listing := state.relisted(folder, edits)) is None:
        return state
    return State(*state.successor(listing)) if listing.is_emptied else Searcher.after(state, listing)


def with_added(state: State, paths: Sequence[Path], source: str | None, metadata: Metadata | None) -> State:
    return _edited(state, partial(_add, state, paths, source, metadata))


def with_removed(state: State, names: Sequence[str]) -> State:
    return _edited(state, partial(_remove, state, names))


def _edited(state: State, edit: Edit) -> State:
    folder, stored = state.changeable()
    with stored.claimed(), ExitStack() as on_failure:
        try:
            folder, edits = replace(folder), stored.read()  # another process may have changed either
            added = edit(folder, stored, edits)
            if (changed := _next_state(state, folder, edits)) is not state:
                on_failure.callback(changed.close)
            for source, (status, detail) in changed.contents.unsearchable(added).items():
                if status == "failed":
                    raise UserError(f"{source} cannot be added: {detail}")
                log.warning("%s has nothing that the system %s can search. %s", source, state.name, detail)
            stored.write(edits)
        finally:
            stored.prune()
        on_failure.pop_all()
    return changed


def _add(
    state: State,
    paths: Sequence[Path],
    given: str | None,
    metadata: Metadata | None,
    folder: Corpus,
    stored: EditFolder,
    edits: Edits,
) -> set[str]:
    names = set()
    for path in paths:
        inside = state.listing.name_of(path)
        name = given or inside or path.name
        is_in_folder, old = name == inside and _holds(folder, name), edits.added.get(name)
        if old or not is_in_folder:
            new = stored.copy(path)
            is_another = new.origin != old.origin and new.path != old.path if old else _holds(folder, name)
            if is_another and not given and name not in edits.removed:
                raise UserError(
                    f"{path} cannot be added, as the collection has another {name}. Give it a name with source=NAME, "
                    f"or replace that one with source={name!r}."
                )
            edits.added[name] = new
        if is_in_folder:  # it needs no copy
            edits.added.pop(name, None)
        edits.removed.discard(name)
        if metadata is not None:
            edits.metadata[name] = metadata
        names.add(name)
    return names


def _remove(state: State, names: Sequence[str], folder: Corpus, _: EditFolder, edits: Edits) -> set[str]:
    origins = {added.origin: name for name, added in edits.added.items()}
    files = (name for source in folder.sources if isinstance(source, FileSource) for name in source.documents)
    known = {source_key(name): name for name in (*edits.removed, *state.contents.sources(), *files, *edits.added)}
    for given in names:
        path = Path(given).expanduser().absolute()
        spellings = (given, origins.get(str(path)), state.listing.name_of(path))
        name = next((known[key] for key in map(source_key, filter(None, spellings)) if key in known), None)
        if name is None:
            raise UserError(f"{given} is not in the collection, so nothing was removed. documents() lists the sources.")
        edits.added.pop(name, None)
        edits.metadata.pop(name, None)
        if _holds(folder, name):
            edits.removed.add(name)
    return set()


def _holds(folder: Corpus, name: str) -> bool:
    return any(
        name in source.documents if isinstance(source, FileSource) else any(source.pages_at(name))
        for source in folder.sources
    )
