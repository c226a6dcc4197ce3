"""A chat model that writes a unit's entities and relations, from its text or straight from its pixels."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from pixelrag.corpus.pages import PageError
from pixelrag.corpus.storage.shards import UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import Cost, Estimator
from pixelrag.engine.stage import Context
from pixelrag.models.chat.base import ChatError, Prompt
from pixelrag.models.chat.costs import cost_of_calls
from pixelrag.models.chat.session import ChatModel, Session
from pixelrag.retrieval.graph.extractors.base import Batch, Extract, Extraction, ExtractionMethod
from pixelrag.retrieval.graph.replies import ask_for_json
from pixelrag.retrieval.graph.unit_pieces import piece_reader


class ExtractionReply(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    """Both are required, so that some other object is not taken to say that there are none."""

    entities: list[str]
    relations: list[tuple[str, str, str]]


class ChatExtractor(ExtractionMethod):
    sees_images = True

    model: ChatModel
    prompt: str

    def __str__(self) -> str:
        return str(self.model)

    def check(self, units: UnitStage) -> None:
        self.model.check(images=units.noun == "tiles")

    def workers(self, context: Context) -> list[Context]:
        return [context]

    def cost(self, estimator: Estimator, units: float, tokens: float) -> Cost:
        return cost_of_calls(estimator, self.model, units, tokens, self.prompt)

    @contextmanager
    def open(self, context: Context, units: UnitStage) -> Iterator[Extract]:
        session = Session(self.model, context)

        def extract(batch: Batch) -> list[Extraction | ChatError]:
            def written(row: UnitRow) -> Extraction | ChatError:
                try:
                    prompt = Prompt.joined("", [read(row), f"\n\n{self.prompt}"])
                    reply = ask_for_json(session, prompt, ExtractionReply, batch.replies)
                except (ChatError, PageError) as error:
                    return ChatError(str(error))
                return Extraction(reply.entities, reply.relations)

            with piece_reader(context, units) as read:
                return session.map(written, batch.rows, "graph")

        yield extract
