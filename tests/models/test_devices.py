"""GPUs that cannot be used are an error, and never a silent run on the CPU."""

import logging
import warnings
from types import SimpleNamespace

import pytest
import torch

from pixelrag import Reader
from pixelrag.config.compose import load_config
from pixelrag.models import devices
from pixelrag.models.devices import all_devices, check_device, pick_device
from pixelrag.pipeline.graph import Graph
from pixelrag.types import UserError
from tests.helpers import html, write_files

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040)"


@pytest.fixture
def machine(monkeypatch, caplog):
    """Answers for CUDA as a machine with this driver and these cards would."""

    def install(*, driver="new", capability=(9, 0), count=2):
        def is_available():
            if driver == "old":
                warnings.warn(f"CUDA initialization: {TOO_OLD}. Please update your GPU driver.", stacklevel=1)
            return driver == "new"

        answers = {
            "is_available": is_available,
            "device_count": lambda: count,  # it counts cards even under an old driver
            "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "get_device_capability": lambda: capability,
            "get_device_properties": lambda _: SimpleNamespace(name="H100", total_memory=80 * 2**30),
            "set_device": lambda _: None,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(devices, "has_driver", lambda: driver is not None)

    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("_driver_complaint", "_log_once"):
        monkeypatch.setattr(devices, name, getattr(devices, name).__wrapped__)
    monkeypatch.setattr(logging.getLogger("pixelrag"), "propagate", True)
    caplog.set_level(logging.INFO, "pixelrag")
    return install


@pytest.mark.parametrize("given", ["CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"])
@pytest.mark.parametrize(
    ("state", "cause"),
    [({"driver": "old"}, "too old"), ({"driver": None}, "sees no GPU"), ({"capability": (7, 0)}, "7.5 or more")],
)
def test_gpus_that_were_given_must_work(machine, monkeypatch, given, state, cause):
    machine(**state)
    monkeypatch.setenv(given, "1")
    for attempt in (check_device, pick_device):
        with pytest.raises(UserError, match=rf"given GPUs \({given}=1\).*{cause}.*device=cpu"):
            attempt("auto")
    assert pick_device("cpu").type == "cpu"


def test_a_workstation_with_an_old_driver_is_told_and_one_that_hides_its_gpus_is_not(machine, monkeypatch, caplog):
    machine(driver="old")
    with pytest.raises(UserError, match="too old"):
        check_device("cuda")
    assert pick_device("auto").type == "cpu" and TOO_OLD in caplog.text
    caplog.clear()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device("auto").type == "cpu" and set(caplog.messages) == {"device    cpu"}


def test_working_gpus_are_logged_and_shared_among_ranks(machine, monkeypatch, caplog):
    machine()
    assert list(map(str, all_devices("auto"))) == ["cuda:0", "cuda:1"] and "H100 with 80 GiB" in caplog.text
    with pytest.raises(UserError, match="torch sees 2 GPUs"):
        pick_device("cuda:2")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert str(pick_device("auto")) == "cuda:1"


def test_the_refusal_comes_before_any_work(machine, monkeypatch, refusal, store, tmp_path):
    machine(driver="old")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    pages = write_files(tmp_path / "pages", {"a.html": html("<p>word</p>")})
    assert TOO_OLD in refusal("embed", "models=tiny", "systems=[text]", f"corpus.path={pages}")
    assert not (store / "chunk").exists()


@pytest.mark.parametrize(("workers", "decoders"), [(16, 4), (48, 6), (1, 1)])
def test_each_of_eight_gpus_gets_four_decoders_or_more(machine, store, tmp_path, workers, decoders):
    machine(count=8)
    graph = Graph(load_config(["models=tiny", f"corpus.path={tmp_path}", f"store={store}", f"workers={workers}"]))
    assert [worker.workers for worker in graph.targets("embed")[0].workers(graph.context)] == [decoders] * 8


def test_a_users_reader_is_given_a_device_that_torch_knows():
    class Mine(Reader):
        def __call__(self, prompt):
            return str(torch.ones(1).to(self.device).item())

    assert Mine().load("auto", None, 0)(None) == "1.0"
