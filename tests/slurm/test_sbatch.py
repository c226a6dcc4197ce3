"""The plain sbatch files, with only their sizes changed."""

import sys
from pathlib import Path

import pytest

from tests.helpers import read_json

pytestmark = pytest.mark.slow

FILES = Path(__file__).parents[2] / "slurm"
STAND_IN = f"""#!{sys.executable}
import sys
from tests.chat_server import ChatServer

ChatServer(int(sys.argv[sys.argv.index("--port") + 1])).serve_forever()
"""


def test_each_file_builds_its_stage(cluster, study, store, tmp_path, monkeypatch):
    (tmp_path / "vllm").write_text(STAND_IN)
    (tmp_path / "vllm").chmod(0o755)
    monkeypatch.setenv("VLLM", str(tmp_path / "vllm"))
    settings = [
        *study,
        f"store={store}",
        "systems=[pixel_tuned]",
        "train.steps=2",
        "train.negatives=0",
        "causes.method=none",
    ]
    small = [
        "--cpus-per-task=1",
        "--mem=1G",
        "--gres=gpu:1",
        f"--output={tmp_path / 'log'}",
        "--open-mode=append",
    ]
    for name, stage, options, first in [
        ("corpus", "chunk", ["--array=0-1"], []),
        ("train", "train", ["--ntasks-per-node=1"], []),
        ("embed", "embed", ["--array=0"], []),
        ("index", "index", [], []),
        ("evaluate", "evaluate", [], ["scripted"]),
    ]:
        assert not (store / stage).exists()
        cluster.ask("sbatch", *small, *options, FILES / f"{name}.sbatch", *first, *settings)
        cluster.drain()
        [folder] = (store / stage).iterdir()
    assert read_json(folder / "results.json")["systems"]["pixel_tuned"]["n_read"] == 6
    assert read_json(next(store.glob("train/*/manifest.json")))["details"]["ranks"] == 2
