"""A local model for named entity recognition."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import MODEL_GB, Cost, Estimator, Rate
from pixelrag.engine.stage import Context
from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.devices import may_use_gpu, pick_device
from pixelrag.models.pretrained import Pretrained
from pixelrag.retrieval.graph.extractors.base import Batch, Extract, Extraction, ExtractionMethod, texts_of
from pixelrag.types import Unkeyed

CPU_SPEED = Rate(300, "tokens tagged a core-second", "measured with bert-base-NER")
GPU_SPEED = Rate(30_000, "tokens tagged a GPU-second", "assumed for bert-base-NER")


class TaggerFiles(Checkpoint):
    """Taggers of BERT's time have a vocabulary in place of a tokenizer.json."""

    expected = "config.json, model.safetensors, and tokenizer.json or vocab.txt"

    def is_whole(self, folder: Path) -> bool:
        files = ("config.json", "model.safetensors", "vocab.txt")
        return super().is_whole(folder) or all((folder / name).exists() for name in files)


class NerExtractor(Pretrained, ExtractionMethod):
    """Any token classifier with `B-` and `I-` labels. It finds entities, and no relations."""

    needs_gpu = True
    checkpoint_class = TaggerFiles

    name: Unkeyed[str] = "dslim/bert-base-NER"
    """A hub model or a folder."""

    def cost(self, estimator: Estimator, units: float, tokens: float) -> Cost:
        model = Cost(worker_gb=estimator.use(MODEL_GB))
        if estimator.context.gpu_gib or may_use_gpu(estimator.context.device):
            return model + Cost(gpu_hours=estimator.hours(units * tokens, GPU_SPEED, "tagging"))
        return model + Cost(core_hours=estimator.hours(units * tokens, CPU_SPEED, "tagging"))

    @contextmanager
    def open(self, context: Context, units: UnitStage) -> Iterator[Extract]:
        from transformers import AutoModelForTokenClassification, TokenClassificationPipeline

        from pixelrag.models.loading import load_tokenizer, load_weights

        model = load_weights(AutoModelForTokenClassification, self.folder, self.dtype)
        tokenizer, device = load_tokenizer(self.folder), pick_device(context.device)
        tag = TokenClassificationPipeline(
            model=model,
            tokenizer=tokenizer,
            device=device,
            aggregation_strategy="first",  # whole words only
            stride=tokenizer.model_max_length // 8,  # a longer text is read in windows that overlap
            batch_size=1 if device.type == "cpu" else context.batch_size,  # padding only costs a CPU time
        )

        def extract(batch: Batch) -> list[Extraction]:
            texts = texts_of(context, units, batch.rows)
            worded = sorted({text for text in texts if text.strip()}, key=lambda text: (len(text), text))
            spans = dict(zip(worded, tag(worded) if worded else [], strict=True))
            return [Extraction([text[span["start"] : span["end"]] for span in spans.get(text, ())]) for text in texts]

        yield extract
