"""The train stage: pairs to a LoRA adapter."""

import logging
import os
from collections import Counter
from dataclasses import dataclass

from pixelrag.engine.stage import Context, Job, Outcome, Stage
from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.encoders import check_encoder, load_encoder
from pixelrag.models.specs import EncoderSpec
from pixelrag.training.batches import Batches
from pixelrag.training.pairs import Pairs
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Content, UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Train(Stage):
    name = "train"

    pairs: Pairs
    encoder: EncoderSpec
    checkpoint: Checkpoint
    recipe: RecipeSpec
    seed: int

    def check(self, context: Context) -> None:
        check_encoder(self.encoder, self.checkpoint, context.device)
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("Training runs in one process. Start it without a distributed launcher.")

    def build(self, job: Job) -> Outcome:
        from pixelrag.training.loop import Examples, Trainer

        context, source = job.context, self.pairs.questions
        pairs = self.pairs.load(context)
        batches = Batches(pairs, self.recipe.batch_size, self.seed)
        if batches.size < self.recipe.batch_size:
            log.warning("Batches hold %d pairs, since the questions are about that many pages.", batches.size)
        store = self.pairs.units.store(context)
        units = store.find({pair.unit_id for pair in pairs})
        questions = {question.id: question for question in source.load(context)}

        def examples(step: int) -> Examples:
            batch = batches[step]
            queries = [Content(pair.question, source.image(context, questions[pair.question_id])) for pair in batch]
            return queries, [store.read(units[pair.unit_id]).content() for pair in batch]

        trainer = Trainer(load_encoder(self.encoder, self.checkpoint, context.device), self.recipe, self.seed)
        with store:
            trainer.fit(examples, job.scratch / "state.pt")
        trainer.export(job.output)
        parameters = sum(weight.numel() for weight in trainer.weights.values())
        return Outcome(Counter(steps=self.recipe.steps, pairs_per_step=batches.size, trained_parameters=parameters))
