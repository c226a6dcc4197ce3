"""Every command and snippet of the manual, in the order of its page, on tiny models and a few pages.

A command that needs a GPU, a cluster or the network is planned in place of being run. extending.md has its own test.
"""

import itertools
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from os.path import expandvars
from pathlib import Path

import pytest

from pixelrag.cli.main import OF_TARGETS, SUBJECTS, main
from pixelrag.demo.files import write_demo
from pixelrag.demo.specs import DemoSpec
from tests.chat_server import text_of
from tests.helpers import html, image_file, noise, write_files
from tests.usage.conftest import write_pdf

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(path for path in ROOT.glob("docs/*.md") if path.stem != "extending")]
BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
ELSEWHERE = re.compile(
    r"executor=slurm|site=|submitit|experiment=(paper|published|mini)|reader=(vllm|openai)|base_url|https?://|\.zim"
    r"|benchmark=|published\.|\$DATA|wiki-qa/|corpus\.path=(crawl|site)|doctor gpu|models=paper|wandb\.mode=online"
)
PLANNED = ("run", "reproduce", "plan", "render", "sheet", "chunk", "embed", "index", "pairs", "train", "train-reader")
LAUNCHERS = ("python", "torchrun", "accelerate", "deepspeed", "srun")
FILE_COMMANDS = ("mkdir", "cp", "echo", "rm", "cat")
OF_THE_SYSTEM = ("apt", "pip", "uv", "python3", "git", "cd", ".", "export", "rsync", "jq", "for", "sbatch", "ssh")
SMALLER = ["workers=1", "reader.sample=2", "train.steps=2", "train_reader.steps=1", "verdict.questions=4"]
NUMBERS = itertools.count()
SMALL_DEMO = ["demo.test_pages=3", "demo.train_pages=3"]


def blocks(page):
    return [(language, textwrap.dedent(text)) for _, language, text in BLOCK.findall(page.read_text())]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The files that the manual speaks of."""
    folder, demo = tmp_path_factory.mktemp("manual"), tmp_path_factory.mktemp("demo")
    write_demo(DemoSpec(folder=demo, train_pages=2, test_pages=3))
    for split, questions in {"test": "questions.jsonl", "train": "train.jsonl"}.items():
        shutil.copytree(demo / split, folder / "my_docs", dirs_exist_ok=True)
        shutil.copy(demo / f"{split}.jsonl", folder / questions)
    lab = "\n\n".join(text for language, text in blocks(ROOT / "docs/extending.md") if language == "python")
    page = html("<p>Ada Voss designed the sea wall.</p>", "<title>Harbour</title>")
    write_files(folder, {"my_lab.py": lab, "page.html": page, "photo.jpg": image_file(noise(96, 64), "jpeg")})
    write_pdf(folder / "report.pdf", "An introduction to the year.", "Revenue rose in March.")
    return folder


class Shell:
    def __init__(self, server, stack):
        self.server, self.stack, self.address = server, stack, None

    def with_keys(self, text):
        """`STAGE/KEY` becomes the latest artefact of that stage, and `KEY1` and `KEY2` the two latest."""

        def key(match):
            made = sorted(Path("store", match[1]).glob("*/manifest.json"), key=lambda path: path.stat().st_mtime)
            if "remove=" in text:  # a run that a sweep or a suite holds cannot be removed alone
                held = "".join(path.read_text() for path in Path("store").glob("s[wu]*/*/manifest.json"))
                made = [path for path in made if path.parent.name not in held]
            assert made, f"no command before this one makes a folder in store/{match[1]}"
            return f"{match[1]}/{made[-2 if match[2] == '1' else -1].parent.name}"

        return re.sub(r"(\w+)/KEY(\d?)", key, text)

    def run(self, line):
        program, *words = shlex.split(line := self.with_keys(line), comments=True)
        if program in FILE_COMMANDS:
            subprocess.run(line, shell=True, check=True)
        elif program == "curl":
            subprocess.run(
                ["curl", "--fail", *(re.sub(r"^\S*:30001", self.address, word) for word in words)], check=True
            )
        elif program == "make":
            subprocess.run(["make", "--dry-run", "--directory", ROOT, *words], check=True)
        elif program in LAUNCHERS:
            self.launch(words)
        elif program == "pixelrag":
            self.pixelrag(words)
        else:
            assert program in OF_THE_SYSTEM, f"the test does not know how to run {program}"

    def launch(self, words):
        place = next(place for place, word in enumerate(words) if word.endswith(".py") or word == "pixelrag")
        if words[place] == "pixelrag":
            self.pixelrag(words[place + 1 :])
        elif entry := re.search(r'main\(\["([\w-]+)"', (ROOT / words[place]).read_text()):
            self.pixelrag([entry[1], *words[place + 1 :]])
        elif words[place].endswith("hold_out.py"):
            subprocess.run([sys.executable, ROOT / words[place], *map(expandvars, words[place + 1 :])], check=True)
        else:  # a benchmark, which takes minutes
            source = (ROOT / words[place]).read_text()
            assert all(f'"{word}"' in source for word in words[place + 1 :] if word.startswith("--"))

    def pixelrag(self, words):
        if ELSEWHERE.search(" ".join(words)) or words[0] in ("fetch", "crawl", "prefetch"):
            main(planned(list(map(expandvars, words))))
        elif words[0] == "serve":
            arguments = [sys.executable, "-m", "pixelrag", *self.tiny(words), "serve.port=0"]
            service = self.stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True))
            self.stack.callback(service.terminate)
            self.address = service.stdout.readline().strip()
            assert self.address.startswith("http://")
        else:
            main(self.tiny(words))

    def tiny(self, words):
        """A run with no questions gets a scripted model to write them, as the tiny one writes only noise."""
        if not any(re.match(r"(corpus\.path|experiment|suite\.\w+|suite)=", word) for word in words):
            return words
        given = {word.partition("=")[0] for word in words}
        writes = words[0] in ("run", "pairs", "train") and not given & {
            "questions.path",
            "train.questions.path",
            "suite.path",
        }
        is_demo = any(word.startswith("experiment=demo") for word in words)
        added = [*SMALLER, *SMALL_DEMO * is_demo, *self.server.overrides * (writes and not is_demo)]
        replaced = {word.partition("=")[0] for word in added} | {"models"}
        return [*(word for word in words if word.partition("=")[0] not in replaced), "models=tiny", *added]


def planned(words):
    """What cannot be planned, such as a crawl, has its settings checked."""
    command, *rest = words
    has_subject = command in (*SUBJECTS, *OF_TARGETS, "doctor") and rest and "=" not in rest[0]
    subject = [rest.pop(0)] if has_subject else []
    rest = [word for word in rest if not word.startswith("hydra")]
    if command not in (*PLANNED, "prefetch") or subject == ["check"]:
        return ["config", *rest]
    return ["plan", *subject, *rest]


def write_a_question(request):
    asked = text_of(request)
    return f"Who lives at number {next(NUMBERS)}?" if "Write one quiz question" in asked else "Ada Voss"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, examples, server, monkeypatch, request):
    if "$DATA" in page.read_text():
        monkeypatch.setenv("DATA", str(request.getfixturevalue("data")))
    monkeypatch.chdir(examples)
    monkeypatch.syspath_prepend(examples)
    server.script, names = write_a_question, {}
    with ExitStack() as stack:
        stack.callback(sys.modules.pop, "my_lab", None)
        shell = Shell(server, stack)
        for language, text in blocks(page):
            if file := re.match(r"# ([\w/.-]+\.\w+)\n", text):
                write_files(examples, {file[1]: text if language in ("yaml", "python") else text[file.end() :]})
            elif text.startswith("# @package") and (named := re.search(r"as `(\S+\.yaml)`", page.read_text())):
                write_files(examples, {named[1]: text})
            elif language == "python":
                exec(compile(shell.with_keys(text).replace('"small"', '"tiny"'), page.name, "exec"), names)
            elif language == "sh":
                for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                    shell.run(line)
            else:
                assert language in ("text", "json", "jsonl", "csv", "yaml")
