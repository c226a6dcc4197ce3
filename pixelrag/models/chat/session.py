"""A chat model as part of a stage. Its replies are kept, so that no prompt is ever paid for twice."""

import json
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from pixelrag.engine.cache import Cache, segment_name
from pixelrag.engine.keys import digest
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.provenance import is_built_in
from pixelrag.engine.stage import Bundle, Context
from pixelrag.engine.timing import UNSTAMPED, Stamp, stamp, this_machine
from pixelrag.models.chat.base import Prompt, Reader, Reply
from pixelrag.models.chat.batches import Batcher, BatchReader
from pixelrag.models.chat.text_tokens import TextTokens
from pixelrag.models.chat.tokens import ImageGrid, TokenCounter
from pixelrag.models.checkpoint import Adapter, ProcessorFiles, adapter_folder, adapter_identity
from pixelrag.models.specs import ChatSpec, Price
from pixelrag.types import UserError

T = TypeVar("T")
U = TypeVar("U")

REPLY_VERSION = 1  # bump it when the same reader would reply differently to the same prompt
ENDPOINT = "an endpoint"


@dataclass(frozen=True, eq=False)
class ChatModel(Bundle):
    reader: Reader
    spec: ChatSpec = field(compare=False)
    """Its section of the config. A reader is keyed by what it takes of that."""
    seed: int = 0
    """Zero unless it samples, so that another seed asks a greedy model nothing again."""
    adapter: Adapter | None = None
    counter: ProcessorFiles | None = None
    """For token counts that a server does not give."""
    setting: str = field(default="reader", compare=False)
    """The name of that section, for messages."""
    price: Price | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return str(self.reader)

    def check(self, *, images: bool = True) -> None:
        name = self.setting
        if self.spec.max_usd is not None and self.price is None:
            raise UserError(f"{name}.max_usd needs a row for {self} in `prices`.")
        if self.counter:
            TokenCounter.of(self.counter.folder(), None)
        if self.adapter and not self.reader.takes_adapter:
            raise UserError(f"Only a local reader can be given an adapter. Serve it, and name it in {name}.model.")
        self.reader.check(name, images=images)

    @property
    def weights(self) -> list[str | None]:
        """The identities of its model, whatever its settings."""
        return [item.identity() for item in self.reader.inputs()] or [str(self)]


@dataclass(frozen=True, eq=False)
class ReaderGrid(Bundle):
    """How a reader counts tokens. An endpoint that has no `counter` is taken to count images as Qwen3-VL does."""

    reader: Reader
    counter: ProcessorFiles | None

    def _folder(self) -> Path | None:
        return self.reader.processor_folder() or (self.counter.folder() if self.counter else None)

    def load(self) -> ImageGrid:
        return ImageGrid.of(folder) if (folder := self._folder()) else ImageGrid()

    def text_tokens(self) -> TextTokens:
        return TextTokens(self._folder())


class Session:
    """Asks one model many things. The model is loaded when a prompt first has no kept reply."""

    def __init__(self, model: ChatModel, context: Context) -> None:
        self.model, self.context = model, context
        identity = [model.reader, model.seed, adapter_identity(model.adapter, context)]
        self._replies = Cache(context, "replies", REPLY_VERSION, identity)
        reader = model.reader
        is_as_in_format_1 = is_built_in(type(reader)) and not model.adapter and reader.replies_as_in_format_1()
        if is_as_in_format_1 and model.seed in (0, model.spec.seed):
            self._replies.migrate(self._replies.folder.with_name(digest([2, format_1_identity(model), None])))
        self._ledger = Ledger(model, context.store.cache / "spending")
        self._counter = model.counter and TokenCounter.of(model.counter.folder(), model.spec.thinking)
        self._loaded: Reader | None = None
        self._load_errors: list[UserError] | None = None
        """During `map`, where each waiting thread would otherwise spend minutes on the same failure."""
        self._alone = threading.Lock()
        self._batcher: Batcher | None = None
        self.precisions: set[str] = set()
        """Those in which a local reader made the replies so far, kept ones too."""
        self._stamps: set[Stamp] = set()

    def reply(self, prompt: Prompt) -> Reply:
        return self.ask(prompt, lambda reply: reply)

    def ask(self, prompt: Prompt, parse: Callable[[Reply], T]) -> T:
        """Raises ChatError if the call fails, or `parse` does. Such replies are not kept, so a rerun asks again."""
        name = prompt.digest()
        if kept := self._replies.get(name):
            self._note(kept.pop("precision", None), Stamp(*kept.pop("timed", UNSTAMPED)))
            return parse(self._counted(prompt, Reply(**kept)))
        self._ledger.require_room()
        reply = self._batcher.ask(prompt) if self._batcher else self._reply_alone(prompt)
        precision = self._loaded.precision if isinstance(self._loaded, BatchReader) else None
        self._note(
            precision, timed := stamp(ENDPOINT if self.model.spec.base_url else this_machine(self.context.device))
        )
        self._ledger.add(counted := self._counted(prompt, reply))
        parsed = parse(counted)
        self._replies.put(name, asdict(reply) | {"timed": timed} | ({"precision": precision} if precision else {}))
        return parsed

    @property
    def stamps(self) -> list[Stamp]:
        """Of the first and the last reply so far that each machine made, kept ones too."""
        machines = [list(stamps) for _, stamps in groupby(sorted(self._stamps), key=attrgetter("hardware"))]
        return sorted({stamp for stamps in machines for stamp in (stamps[0], stamps[-1])})

    def _note(self, precision: str | None, timed: Stamp) -> None:
        self._stamps.add(timed)
        if precision:
            self.precisions.add(precision)

    def _reader(self) -> Any:
        with self._alone:
            if self._load_errors:
                raise self._load_errors[0]
            if self._loaded is None:
                model, context = self.model, self.context
                try:
                    self._loaded = model.reader.load(context.device, adapter_folder(model.adapter, context), model.seed)
                except UserError as error:
                    if self._load_errors is not None:
                        self._load_errors.append(error)
                    raise
            return self._loaded

    def _reply_alone(self, prompt: Prompt) -> Reply:
        reader = self._reader()
        with nullcontext() if self.model.reader.is_thread_safe else self._alone:
            start = perf_counter()
            reply = reader(prompt)
            seconds = perf_counter() - start
        if not isinstance(reply, Reply | str):
            raise UserError(f"The reader {self.model} must return text or a Reply, and gave {type(reply).__name__}.")
        return replace(Reply(reply) if isinstance(reply, str) else reply, seconds=seconds)

    def _counted(self, prompt: Prompt, reply: Reply) -> Reply:
        """The server's counts stand, and the counter fills in the others."""
        if not (counter := self._counter):
            return reply
        return replace(
            reply,
            input_tokens=reply.input_tokens or counter.input_tokens(prompt),
            image_tokens=reply.image_tokens or counter.image_tokens(prompt),
            output_tokens=reply.output_tokens or counter.text_tokens(reply.text),
        )

    def map(self, function: Callable[[T], U], items: Sequence[T], description: str) -> list[U]:
        """In order, with as many at once as the model allows. On an error, calls in flight finish and are kept."""
        reader, self._load_errors = self.model.reader, []
        if isinstance(reader, BatchReader) and reader.batch_size > 1 and len(items) > 1:
            self._batcher = Batcher(lambda prompts: self._reader().replies(prompts), reader.batch_size)
            results = self._batcher.map(function, items)
        else:
            results = _map(function, items, self.model.spec.concurrency if reader.is_thread_safe else 1)
        try:
            with closing(results):
                return list(progress_bar(description, "item", len(items), results))
        finally:
            self._batcher = self._load_errors = None


def format_1_identity(model: ChatModel) -> list[object]:
    """What the folders of a model's replies were named after in format 1."""
    spec = model.spec
    names = ("max_tokens", "temperature", "thinking", "dtype", "longest_edge", "seed", "split_tokens")
    served = "@".join(filter(None, [spec.model, spec.revision]))
    return [{name: getattr(spec, name) for name in names}, served if spec.base_url else model.weights[0]]


def _map(function: Callable[[T], U], items: Sequence[T], threads: int) -> Generator[U, None, None]:
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, items)
    except UserError:
        pool.shutdown(cancel_futures=True)
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Ledger:
    """What one section's priced calls have cost, over all runs in a store, so that a requeue cannot reset it."""

    def __init__(self, model: ChatModel, folder: Path) -> None:
        self.model, self.path, self.spent = model, folder / model.setting / f"{segment_name()}.jsonl", 0.0
        # The first is of format 1, where nodes appended to one file.
        paths = [folder / f"{model.setting}.jsonl", *self.path.parent.glob("*.jsonl")]
        for path in filter(Path.exists, paths) if model.spec.max_usd is not None else ():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, KeyError):  # a kill may have cut it short
                    self.spent += json.loads(line)["usd"]
        self._writing = threading.Lock()

    def require_room(self) -> None:
        cap, name = self.model.spec.max_usd, self.model.setting
        if cap is not None and self.spent >= cap:
            raise UserError(
                f"{name} has spent ${self.spent:.4f} in this store, which reaches {name}.max_usd={cap:g}. "
                "Every reply is kept. Raise the cap to carry on from here."
            )

    def add(self, reply: Reply) -> None:
        usd = self.model.price.of(reply.input_tokens, reply.output_tokens) if self.model.price else None
        if usd is None:
            if self.model.spec.max_usd is not None:
                raise UserError(f"The server reports no token counts, so {self.model.setting}.max_usd cannot be kept.")
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._writing, self.path.open("a") as file:
            self.spent += usd
            file.write(json.dumps({"model": str(self.model), "usd": usd}) + "\n")
