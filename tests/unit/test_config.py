"""Config does what it says."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from pixelrag.config.compose import load_config, python_config
from pixelrag.config.reference import described_yaml, descriptions
from pixelrag.engine.planner import inputs_of, upstream
from pixelrag.models.served import api_key
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.settings import is_section, validated
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import UserError
from tests.helpers import write_files

ROOT = Path(__file__).parents[2]
MINE = "tests.unit.test_config.Mine"
SERVED = ("reader=openai", "reader.base_url=http://127.0.0.1:1/v1", "reader.model=served")


class Mine:
    def __init__(self, name, dtype="float16", max_tokens=1):
        self.given = name, dtype, max_tokens

    def __call__(self, items, role):
        return [[1.0] for _ in items]


@cache
def config(*overrides):
    return load_config(overrides)


@pytest.mark.parametrize(
    "overrides",
    [
        (f"+models.encoder={{_target_:{MINE},name:x,dtype:bfloat16,max_tokens:8192}}",),
        (
            f"models.encoder._target_={MINE}",
            "models.encoder.name=x",
            "models.encoder.dtype=bfloat16",
            "+models.encoder.max_tokens=8192",
        ),
    ],
)
def test_a_users_encoder_gets_all_of_its_arguments_and_none_of_ours(overrides):
    spec = config(*overrides)
    assert Graph(spec).inputs.encoder(spec.system["pixel"].encoder).wrapped.given == ("x", "bfloat16", 8192)
    assert spec.models.text_encoder == config().models.text_encoder


def test_another_encoder_keeps_what_it_is_given_and_inherits_nothing_of_qwens():
    qwen = config().models.encoder
    other = config("models.text_encoder={name:a/b,family:sentence_transformers}").models.text_encoder
    assert (other.revision, other.query_instruction, other.document_instruction) == (None, "", "")
    same = config("models=small", f"models.text_encoder.document_instruction={qwen.document_instruction}")
    assert same.models.text_encoder.document_instruction == qwen.document_instruction
    assert config("models=visrag").models.text_encoder == config().models.text_encoder
    moved = config("models.encoder.name=/models/qwen").models
    assert (moved.text_encoder.name, moved.text_encoder.revision) == ("/models/qwen", None)
    with pytest.raises(UserError, match=r"Unknown config key models\.encoder\.fp8"):
        config("models=small", "models.encoder.fp8=true")


def test_a_role_follows_the_reader_only_where_it_says_nothing():
    for spec in (config("judge.dtype=float32"), validated(config("judge.dtype=float32").as_config())):
        assert [spec.chat_spec(role).dtype for role in (spec.judge, spec.helper)] == ["float32", "bfloat16"]


def test_a_system_may_have_any_name_and_paths_stay_text():
    spec = config("+system.adapter={units:tiles,tiles:{height:512}}", "systems=[adapter]", "corpus.path=/a [b], ü")
    assert (spec.system["adapter"].tiles.height, str(spec.corpus.path)) == (512, "/a [b], ü")


def test_bm25_alone_needs_no_model(tmp_path):
    graph = Graph(config("systems=[bm25]", "reader=none", "corpus.path=a", "questions.path=b"))
    assert not [item for item in inputs_of(graph.targets("evaluate")) if item.downloads]
    assert config("systems=[bm25,text]").chunks.tokenizer == "encoder"


def test_a_key_goes_only_to_the_endpoint_that_it_was_named_for(monkeypatch):
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "PIXELRAG_API_KEY", "LAB_KEY"):
        monkeypatch.setenv(name, name)

    def key(spec, section):
        return api_key((chat := spec.chat_spec(section)).base_url, chat.api_key_env)

    paper = config("experiment=paper", *SERVED, "pairs.checker.base_url=http://api.openai.com/v1")
    sections = (paper.reader, paper.helper, paper.pairs.checker, paper.judge, paper.pairs.writer)
    assert [key(paper, section) for section in sections] == ["", "", "", "OPENAI_API_KEY", "GEMINI_API_KEY"]
    named = config(*SERVED, "reader.api_key_env=LAB_KEY", "+system.pixel.reader.base_url=http://127.0.0.1:2/v1")
    for spec in (named, validated(named.as_config())):
        sections = (spec.reader, spec.judge, spec.system["text"].reader, spec.system["pixel"].reader)
        assert [key(spec, section) for section in sections] == ["LAB_KEY", "LAB_KEY", "LAB_KEY", ""]
    assert api_key("https://api.openai.com.example.org/v1", None) == ""


def test_python_composes_as_the_command_line_does():
    settings = {"models": "small", "experiment": "best", "tiles": {"height": 512}, "title": "${not a key}"}
    spec = python_config(settings)
    assert spec.model_copy(update={"title": "t"}) == config(
        "models=small", "experiment=best", "tiles.height=512", "title=t"
    )
    assert spec.title == "${not a key}"


def test_python_composes_inside_a_users_hydra_and_planning_stays_light(tmp_path):
    script = """
import sys, hydra
from hydra.core.hydra_config import HydraConfig
from pixelrag.config.compose import python_config
from pixelrag.engine.planner import plan
from pixelrag.pipeline.graph import Graph

@hydra.main(config_path=None, version_base="1.3")
def main(mine):
    graph = Graph(python_config({"experiment": "paper", "tiles": mine.tiles, "systems": ["text_best", "pixel_tuned"]}))
    plan(graph.targets("evaluate"), graph.context)
    print(graph.spec.tiles.height, HydraConfig.get().job.name, hydra.compose(overrides=["+a=1"]).a, {"torch", "faiss"} & {*sys.modules})
main()
"""
    (tmp_path / "mine.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "mine.py", "+tiles.height=512"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "512 mine 1 set()\n", done.stderr


def test_a_components_setting_changes_only_the_keys_of_what_uses_it():
    def keys(*overrides):
        targets = Graph(config("experiment=demo", "systems=[text,bm25,pixel]", *overrides)).targets("evaluate")
        return {stage.label for stage in upstream(targets)}

    changed = sorted(label.partition("-")[0] for label in keys("models.text_encoder.max_tokens=256") - keys())
    assert changed == ["answer", "embed", "evaluate", "grade", "index", "retrieve"]
    assert sorted(label.partition("-")[0] for label in keys("bm25.k1=1") - keys()) == [
        "answer",
        "evaluate",
        "grade",
        "retrieve",
    ]


def test_every_setting_describes_itself():
    def undescribed(spec):
        for name, field in spec.model_fields.items():
            yield from [] if name in descriptions(spec) else [f"{spec.__name__}.{name}"]
            yield from undescribed(field.annotation) if is_section(field.annotation) else ()

    assert not set(undescribed(RunSpec))
    text = described_yaml(config())
    assert yaml.safe_load(text) == config().as_config() and "# How many units the reader is shown." in text


def test_an_option_of_sbatch_is_a_flag_or_text():
    given = {"hold": "true", "exclusive": "false", "constraint": "a100|h100", "nice": "10"}
    options = load_config([f"+slurm.cpu.options.{name}={value}" for name, value in given.items()]).slurm.cpu.options
    assert options == given | {"hold": True, "exclusive": False}


@pytest.mark.parametrize(
    ("file", "text", "override", "message"),
    [
        ("experiment/best.yaml", "# @package _global_\nk: 7", "experiment=best", "name of a built-in config"),
        ("site/mine.yaml", "slurm: {account: lab}", "site=mine", "site file needs `# @package _global_`"),
        ("mine.yaml", "# @package _global_", "site=mine", "as DIR/site/NAME.yaml.*conf/site, to copy"),
    ],
)
def test_a_users_file_that_would_not_take_effect_is_refused(tmp_path, file, text, override, message):
    write_files(tmp_path, {file: text})
    with pytest.raises(UserError, match=message):
        load_config([override], tmp_path)


def test_a_copy_of_the_example_site_is_a_profile(tmp_path):
    example = (ROOT / "conf/site/example.yaml").read_text()
    write_files(tmp_path, {"site/example.yaml": example, "site/mine.yaml": example.replace("my-lab", "ours")})
    accounts = [load_config([f"site={name}"], tmp_path).slurm.account for name in ("example", "mine")]
    assert accounts == ["my-lab", "ours"]
