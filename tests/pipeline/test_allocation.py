"""What `plan` says of the paper, and what jobs then ask for. No corpus, model or scheduler is there."""

import json

import pytest

from pixelrag.cli.plan import show_plan
from pixelrag.cli.selection import Selection
from pixelrag.engine.estimates import Cost
from pixelrag.engine.slurm.requests import Request
from pixelrag.engine.slurm.specs import SlurmSpec
from pixelrag.engine.stage import Outcome, Stage
from pixelrag.pipeline.allocation import Allocation
from pixelrag.retrieval.retrievers.base import Retriever


@pytest.fixture(scope="module")
def selected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("allocation")
    places = [f"store={folder / 'store'}", f"reproduce.downloads={folder}"]
    return lambda *overrides, multirun=False: Selection([*places, *overrides], None, multirun)


@pytest.fixture(scope="module")
def planned(selected):
    def steps(*overrides):
        """The last artefact of each stage."""
        return {step.stage: step for step in Allocation(selected(*overrides).graph(keep_pending=True)).steps}

    return steps


@pytest.fixture(scope="module")
def paper(planned):
    return planned("experiment=paper", "systems=[pixel_tuned]", "site=example")


def test_costs_follow_from_the_papers_sizes(paper):
    assert paper["render"].counts["tiles"] == pytest.approx(30e6, rel=0.01)
    assert paper["render"].core_hours == pytest.approx(30e6 / 10.3 / 3600, rel=0.01)
    assert paper["embed"].gpu_hours == pytest.approx(305, rel=0.01)
    assert paper["embed"].inodes == pytest.approx(2048 * 5, rel=0.01)
    assert paper["index"].disk_gb == pytest.approx(246, rel=0.01)
    assert paper["answer"].model_calls == 1000 and paper["answer"].gpu_hours > 0 and paper["answer"].usd == 0
    [checks] = paper["negatives"].models
    assert (checks.model, checks.calls) == ("gpt-4o", 800_000)
    assert paper["negatives"].usd == pytest.approx((2.5 * checks.input_tokens + 10 * checks.output_tokens) / 1e6)


def test_jobs_ask_for_what_their_stages_can_use(paper):
    asked = {name: (step.job.nodes, step.job.gpus, step.job.cpus) for name, step in paper.items()}
    assert asked["render"] == (4, 0, 32) and asked["embed"] == asked["train"] == (2, 4, 32)
    assert asked["mine"] == asked["retrieve"] == asked["answer"] == asked["quantiser"] == (1, 1, 8)
    assert asked["negatives"] == asked["grade"] == (1, 0, 2)
    assert all(step.memory_gb < step.job.mem_gb and not step.warnings for step in paper.values())


def test_wall_time_follows_the_site_and_the_longest_chain(planned, paper):
    wider = planned("experiment=paper", "systems=[pixel_tuned]", "site=example", "slurm.gpu.nodes=8")
    assert paper["embed"].job.hours == pytest.approx(305 / 8, rel=0.01)
    assert wider["embed"].job.hours == pytest.approx(305 / 32, rel=0.01)
    assert wider["embed"].job.node_hours == pytest.approx(305 / 4, rel=0.01)
    assert paper["mine"].job.node_hours == pytest.approx(paper["mine"].job.hours / 4)
    before, after = paper["train"].job, paper["embed"].job
    assert after.done_after_hours == pytest.approx(before.done_after_hours + after.hours)


def test_a_published_index_gets_the_memory_to_map_it_or_a_warning(planned):
    settings = ["experiment=published", "systems=[pixel]", "executor=slurm"]
    free, capped = planned(*settings), planned(*settings, "slurm.gpu.mem_gb=128")
    assert free["retrieve"].job.mem_gb > 217 and free["answer"].job.mem_gb == 64
    assert capped["retrieve"].job.mem_gb == 128 and "slurm.stages.retrieve.mem_gb" in capped["retrieve"].warnings[0]


def test_the_text_names_rows_and_totals_them_and_the_json_has_the_same(selected, capsys):
    settings = ["experiment=paper", "systems=[none,pixel]", "site=example", "k=1,3"]
    show_plan(selected(*settings, multirun=True))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    show_plan(selected(*settings, "format=json", multirun=True))
    rows = json.loads(capsys.readouterr().out)
    assert len({row["key"] for row in rows}) == len(rows) and {row["state"] for row in rows} == {"pending"}
    assert not any(row["key"] in line for row in rows for line in lines)
    for start in (
        "answer simpleqa none pending",
        "answer simpleqa k=3 pixel pending",
        "embed simpleqa pixel pending 305",
    ):
        assert any(line.startswith(start) for line in lines)
    total = next(line for line in lines if line.startswith("Total")).replace(",", "").split()
    assert float(total[2]) == pytest.approx(sum(row["gpu_hours"] for row in rows), rel=0.01)
    assert float(total[-1]) == pytest.approx(sum(row["usd"] for row in rows), rel=0.01)
    wall = next(line for line in lines if line.startswith("Wall time")).split()[2]
    assert float(wall) == pytest.approx(max(row["job"]["done_after_hours"] for row in rows), rel=0.01)
    assert any(line.startswith("At 27.3 units a GPU-second: Qwen3-VL-2B's stock loop") for line in lines)


def test_what_is_unknown_is_said_and_gets_a_whole_node(planned):
    steps = planned("corpus.path=absent", "benchmark=simpleqa", "systems=[bm25]", "judge=successor", "site=example")
    assert "expected_pages" in steps["chunk"].not_counted[0]
    assert (steps["index"].job.cpus, steps["index"].job.mem_gb) == (32, 128)
    assert "no row in `prices`" in steps["grade"].not_counted[0] and steps["grade"].usd == 0


class Mine(Retriever):
    build = search = None


class Toy(Stage):
    name = "toy"

    def __init__(self, *members):
        vars(self)["held"] = members

    def members(self):
        return iter(self.held)

    def build(self, job):
        return Outcome()


@pytest.mark.parametrize(
    ("site", "stage", "expected"),
    [
        ({}, Toy(), (2, 40)),
        ({"cpu": {"cpus": 1, "mem_gb": 1}}, Toy(), (1, 1)),
        ({"cpu": {"mem_gb": None}}, Toy(), (2, None)),
        ({"stages": {"toy": {"cpus": 5, "mem_gb": 900}}}, Toy(), (5, 900)),
        ({"cpu": {"mem_gb": 500}}, Toy(Mine()), (16, 500)),
    ],
)
def test_a_request_keeps_to_the_site_and_to_what_the_user_named(site, stage, expected):
    asked = Request(stage, Cost(memory_gb=20), SlurmSpec.model_validate(site)).resources
    assert (asked.cpus, asked.mem_gb) == expected
