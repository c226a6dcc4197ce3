"""What each route does. docs/service.md describes them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse

from pixelrag.api.hits import Hits
from pixelrag.api.searcher import NOTHING_TO_READ, Options, Ranked
from pixelrag.models.chat.base import ChatError
from pixelrag.pipeline.specs import RunSpec
from pixelrag.retrieval.indexes.base import BadQueryError
from pixelrag.retrieval.indexes.dense import Query
from pixelrag.serve.catalogue import Catalogue, parts_of_path
from pixelrag.serve.guard import Guard
from pixelrag.serve.live import Live
from pixelrag.serve.requests import AskRequest, DocumentsRequest, Filters, ReconstructRequest, SearchRequest, content_of
from pixelrag.serve.static import revalidated
from pixelrag.serve.status import index_status, overview
from pixelrag.serve.systems import System, Systems
from pixelrag.types import UserError

log = logging.getLogger(__name__)

MOST_IMAGES = 1000


class Service:
    def __init__(self, systems: Systems, spec: RunSpec, guard: Guard) -> None:
        self.live, self.spec, self.guard = Live(systems, _log_failed_refresh), spec, guard
        self._asking = asyncio.Semaphore(4)  # the rest of the threads stay free for searches

    async def search(self, request: Request) -> Response:
        """Finds the best hits for each of `queries`, among those that match the filters."""
        body = await self.guard.body(request, SearchRequest)
        if len(body.queries) > self.spec.serve.max_queries:
            raise UserError(f"There are more queries than serve.max_queries={self.spec.serve.max_queries}.")
        pictures = sum(bool(query.image) for query in body.queries)

        def decode() -> list[Query]:
            return [
                content_of(query.text, query.image, pictures) if query.embedding is None else query.embedding
                for query in body.queries
            ]

        with self.live.held() as systems:
            system = systems.named(body.system)
            wanted = body.n_docs if "n_docs" in body.model_fields_set else min(body.n_docs, self.spec.depth)
            count = system.searcher.count(wanted)
            if body.include_images and count * len(body.queries) > MOST_IMAGES:
                raise UserError(f"A reply holds at most {MOST_IMAGES:,} images.")
            queries = await asyncio.to_thread(decode) if pictures else decode()
            ranked = await _found(system, body, queries, Options(body.nprobe, body.instruction), count)

            def reply() -> Response:
                describe = partial(system.catalogue.describe, with_image=body.include_images)
                results = [{"hits": list(map(describe, hits))} for hits in ranked]
                return JSONResponse({"results": results, "version": systems.version})

            return await asyncio.to_thread(reply) if body.include_images or len(queries) > 1 else reply()

    async def ask(self, request: Request) -> Response:
        """Has the reader answer `question`. The reply lists the hits that the reader was shown as `citations`."""
        body = await self.guard.body(request, AskRequest)
        with self.live.held() as systems:
            system = systems.named(body.system)
            if system.searcher.system.reader.is_absent:
                raise UserError("This server has no reader.")
            count = system.searcher.count(body.k)
            asked = await asyncio.to_thread(content_of, body.question, body.image)
            [hits] = await _found(system, body, [asked], Options(), count)
            if not hits and (body.where or body.has_filter or system.searcher.is_filtered):
                raise HTTPException(404, NOTHING_TO_READ)  # or the reader would answer from memory alone
            async with self._asking:
                try:
                    answer = await asyncio.to_thread(system.searcher.answer, asked, hits)
                except (ChatError, UserError) as error:  # it may name the reader's address, or what has been spent
                    log.warning("/ask failed: %s", error)
                    raise HTTPException(503, "The reader gave no answer. The server's log says why.") from None
            citations = list(map(system.catalogue.describe, answer.citations))
            return JSONResponse(answer.as_dict() | {"citations": citations, "version": systems.version})

    async def refresh(self) -> Response:
        """Reads the corpus's folder again, and lists the documents that were `added`, `changed` and `removed`."""
        with self.live.held() as before:
            before.default.changeable()  # refuses a corpus that cannot be followed
            if not await self.live.refresh():  # the cause may name paths on this machine
                raise HTTPException(503, "The refresh failed, and the documents are as before. The log says why.")
            return await self._reply(
                lambda after: (
                    after.default.changes_since(before.default).as_dict()
                    | {"documents": after.default.document_count, "version": after.version}
                )
            )

    async def keep_fresh(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self.live.refresh()

    async def reconstruct(self, request: Request) -> Response:
        """Gives the vectors that the index holds for some hits, as `embeddings`."""
        body = await self.guard.body(request, ReconstructRequest)
        return await self._reply(lambda now: {"embeddings": now.named(body.system).catalogue.vectors(body.vector_ids)})

    async def tile(
        self, request: Request, article_id: int, tile_index: int, chunk_index: int, system: str | None = None
    ) -> Response:
        """Gives a tile's image. The three numbers are the fields of a hit that have these names."""

        def image(catalogue: Catalogue) -> Response:
            unit = catalogue.tables.read(catalogue.tile(article_id, tile_index, chunk_index))
            return revalidated(request, unit.data, f"image/{unit.extension.replace('jpg', 'jpeg')}")

        with self.live.held() as systems:
            return await asyncio.to_thread(image, systems.named(system).catalogue)

    async def tile_at(self, request: Request, path: str) -> Response:
        """Gives a tile's image too. The parameter `path` takes the `path` of a hit."""
        return await self.tile(request, *parts_of_path(path))

    async def documents(self, request: Request) -> Response:
        """Lists the documents, sorted by source. The fields are parameters of the address, as in `?limit=10`."""
        query = self.guard.query(request, DocumentsRequest)
        return await self._reply(lambda now: now.documents.listed(query) | {"version": now.version})

    async def document(self, unit_id: str, system: str | None = None) -> Response:
        """Gives every page of the document that a hit is in. `unit_id` is the hit's `id`."""
        return await self._reply(lambda now: now.documents.around(unit_id, now.named(system).catalogue))

    async def departments(self) -> Response:
        """Lists the values that the filter `department` takes: the corpus's top folders, or the hosts of its URLs."""

        def listed(now: Systems) -> dict[str, Any]:
            counts = now.named(None).catalogue.departments
            return {"departments": [{"name": name, "n_documents": count} for name, count in counts.items()]}

        return await self._reply(listed)

    async def status(self, system: str | None = None) -> Response:
        """Gives the size, age and encoder of an index. The parameter `system` chooses whose."""
        return await self._reply(lambda now: index_status(now.named(system).searcher) | {"version": now.version})

    async def collection(self) -> Response:
        """Describes the collection: its title and size, the systems that are served, and the fields of `where`."""
        return await self._reply(lambda now: overview(now, self.spec))

    async def health(self) -> Response:
        """Answers as soon as the server does, and needs no token."""
        return JSONResponse({"status": "ok"})

    async def _reply(self, describe: Callable[[Systems], dict[str, Any]]) -> Response:
        with self.live.held() as systems:
            return await asyncio.to_thread(lambda: JSONResponse(describe(systems)))


async def _found(system: System, filters: Filters, queries: list[Query], options: Options, count: int) -> list[Hits]:
    searcher, catalogue = system.searcher, system.catalogue
    if filters.department and filters.department not in await asyncio.to_thread(lambda: catalogue.departments):
        raise HTTPException(404, "There is no such department. GET /departments lists them.")
    options = options._replace(where=searcher.filter(filters.where))
    if options.where or filters.has_filter or searcher.is_filtered:
        searcher.check_takes_filter()
    for query in queries:
        searcher.check(query)
    is_among_all = system.can_filter_afterwards or not filters.has_filter
    try:
        found = await system.batcher.find(queries, options) if is_among_all else [[] for _ in queries]
        best = partial(_best, system, filters, queries, options, found, count)
        return await asyncio.to_thread(best) if filters.has_filter or len(queries) > 1 else best()
    except UserError as error:
        if isinstance(error.__cause__, BadQueryError):
            raise
        log.warning("A search failed: %s", error)  # it may name a model's address, or what has been spent
        raise HTTPException(503, "The search failed. The server's log says why.") from None


def _best(
    system: System, filters: Filters, queries: list[Query], options: Options, found: Sequence[Ranked], count: int
) -> list[Hits]:
    """A query for which the authors' filters leave too few hits is searched again, among the units that they admit."""
    searcher, catalogue = system.searcher, system.catalogue
    admits = partial(catalogue.admits, filters) if filters.has_filter else lambda _: True
    ranked = [searcher.hits(ranking, count, admits) for ranking in found]
    short = [place for place, hits in enumerate(ranked) if len(hits) < count] if filters.has_filter else []
    if short and (rows := catalogue.admitted_rows(filters)).size:
        again = searcher.find_among(rows, [queries[place] for place in short], options)
        for place, ranking in zip(short, again, strict=True):
            ranked[place] = searcher.hits(ranking, count, admits)
    return ranked


def _log_failed_refresh(error: Exception) -> None:
    is_expected = isinstance(error, UserError | OSError)
    log.warning("The refresh failed, so nothing has changed: %s", error, exc_info=None if is_expected else error)
