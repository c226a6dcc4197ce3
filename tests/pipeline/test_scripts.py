"""The entry scripts beside the package."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(script, *overrides):
    return subprocess.run([sys.executable, ROOT / script, *overrides], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_each_script_builds_its_stage(study, store):
    scripts = {
        "data_prep/wikipedia.py": "render",
        "data_prep/pairs.py": "pairs",
        "train/retriever.py": "train",
        "train/reader.py": "train_reader",
        "eval/score.py": "evaluate",
    }
    for script, stage in scripts.items():
        done = run(script, *study, f"store={store}", "workers=2", "systems=[pixel_tuned]", "reader=none")
        assert json.loads(Path(done.stdout.splitlines()[-1], "manifest.json").read_text())["stage"] == stage


def test_the_news_script_contacts_nothing_unless_told_where():
    assert "Nothing to crawl" in run("data_prep/news.py").stderr
