import gc
import weakref
from dataclasses import dataclass

import pytest

from pixelrag.engine.local import run
from pixelrag.engine.memory import WORTH_RELEASING, release_memory
from pixelrag.engine.stage import Outcome, Stage


class Model:
    def __init__(self, size):
        self.weights, self.itself = b"w" * size, self


@pytest.mark.parametrize(("size", "models_left"), [(2 * WORTH_RELEASING, 0), (1000, 1)])
def test_only_a_stage_that_took_much_memory_is_followed_by_a_collection(context, request, size, models_left):
    models, met = weakref.WeakSet(), []

    @dataclass(frozen=True, eq=False)
    class Load(Stage):
        name = "load"

        parent: Stage | None

        def build(self, job):
            met.append(len(models))
            models.add(Model(1 if self.parent else size))
            return Outcome()

    release_memory()
    gc.disable()
    request.addfinalizer(gc.enable)
    run([Load(Load(None))], context)
    assert met == [0, models_left]
