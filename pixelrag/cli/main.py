"""The entry point. It imports nothing heavy before it knows the command."""

import argparse
import errno
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

COMMANDS = {
    "run": "build everything, print the table and write the report",
    "search": "find the best tiles for some text, a picture or both",
    "ask": "answer a question, and cite the tiles that show the answer",
    "serve": "start a search service, with a page for people",
    "runs": "list a store's runs with their settings and scores; KEY=VALUE filters them",
    "compare": "compare runs: the settings that differ, paired tests, and the questions that flipped",
    "fetch": "build wiki-qa, real Wikipedia pages with questions, from its public sources",
    "crawl": "fetch URL lists, sitemaps or feeds into WARC files",
    "render": "draw pages as screenshots, and cut them into tiles",
    "sheet": "make a contact sheet of the rendered corpus",
    "shot": "save one URL, file or page of the corpus as image files",
    "chunk": "parse pages, and cut their text into chunks",
    "pairs": "make training questions, with their tiles and hard negatives",
    "datastore": "pick a few thousand tiles on which to compare retrievers",
    "train": "fine-tune the encoder with LoRA",
    "train-reader": "fine-tune the reader on compressed tiles",
    "export": "save a fine-tuned encoder as a folder for sentence-transformers, transformers and mteb",
    "embed": "turn tiles or chunks into vectors",
    "index": "build the search indexes",
    "graph": "join chunks or tiles by their links and entities",
    "evaluate": "do the same as run",
    "reproduce": "remake a table or figure of the paper, beside the published values; run `reproduce check` first",
    "plan": "show what is cached, what would be built, and roughly what it would cost",
    "prefetch": "download the models and benchmarks, for nodes without a network",
    "status": "show each stage's progress, and the log of any job that failed",
    "cancel": "cancel your SLURM jobs",
    "gc": "show what could be deleted from the store, and with --delete do so",
    "verify": "check the store's files against their checksums, and mark the damaged for rebuilding",
    "doctor": "check the browser, GPU, FAISS, endpoints and encoder; `doctor gpu` measures every GPU path",
    "config": "print every setting, with its description and the overrides applied",
}
SUBJECTS = {
    "search": 'a query first, as in: pixelrag search "sea wall" corpus.path=docs/',
    "ask": 'a question first, as in: pixelrag ask "Who built it?" corpus.path=docs/',
    "fetch": "a data set first, as in: pixelrag fetch wiki-qa",
    "shot": "a URL or a file first, as in: pixelrag shot page.html",
    "reproduce": "a target first, as in: pixelrag reproduce table1",
}
SETTING = re.compile(r"(run|store|models|experiment|corpus\.path)=")
OF_TARGETS = ("plan", "prefetch", "status", "cancel", "gc", "verify")
"""These may be given a target of `reproduce` too."""
WITH_MODELS = ("run", "evaluate", "search", "ask", "serve", "embed", "index", "train")
EXAMPLES = """examples:
  pixelrag run experiment=demo
  pixelrag run corpus.path=docs/ questions.path=questions.jsonl models=small reader=none
  pixelrag ask "Who designed the sea wall?" corpus.path=docs/ models=small
  pixelrag render corpus.path=wikipedia.zim tiles.height=512 workers=8
  pixelrag run -m experiment=demo tiles.height=512,1024 seed=0,1
  pixelrag reproduce table1 experiment=paper executor=slurm
  pixelrag shot report.pdf shot.path=pictures
  pixelrag plan experiment=demo k=3 format=json

A stage command builds whatever it lacks upstream, and prints its folder last."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser()
    if not (sys.argv[1:] if arguments is None else arguments):
        parser.exit(2, parser.format_help())
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        parser.error(f"{unknown[0]} is not an option. Settings are written KEY=VALUE, as in corpus.path=my_docs")
    command, words = options.command, options.overrides
    if command == "search" and words and words[0].startswith("search.image="):
        words.insert(0, "")
    if command in SUBJECTS and (not words or (command != "shot" and SETTING.match(words[0]))):
        parser.error(f"{command} takes {SUBJECTS[command]}")
    has_subject = command in SUBJECTS or (command in (*OF_TARGETS, "doctor") and words and words[0].isalnum())
    options.subject = words.pop(0) if has_subject else None
    if options.multirun and (has_subject or command in ("crawl", "doctor", "config", "serve", "runs", "compare")):
        parser.error(f"{options.subject if command in OF_TARGETS else command} cannot be swept")
    from pixelrag.engine.process import set_up_process

    set_up_process()
    # Unwinding closes the browsers and workers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    from pixelrag.types import PreemptedError, UserError

    try:
        _dispatch(options)
    except UserError as error:
        sys.exit(f"error: {error}")
    except PreemptedError as stop:
        print(stop, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or flushing at exit would fail again
        sys.exit(1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Check the path and its permissions"
        sys.exit(f"error: {error}. {remedy}, then run again; finished work is kept.")
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        sys.exit(130)


def _dispatch(options: argparse.Namespace) -> None:
    if options.command in ("runs", "compare"):
        from pixelrag.cli.runs import compare, list_runs

        (list_runs if options.command == "runs" else compare)(options.overrides, options.config_dir)
        return
    from pixelrag.cli import build, check, commands, maintenance, plan, search
    from pixelrag.cli.selection import Selection

    command, subject = options.command, options.subject
    target = subject if command in ("reproduce", *OF_TARGETS) else None
    selection = Selection(options.overrides, options.config_dir, options.multirun, target)
    others: dict[str, Callable[[], None]] = {
        "fetch": lambda: commands.fetch(subject, selection.spec),
        "crawl": lambda: commands.run_crawl(selection.spec),
        "shot": lambda: commands.shoot(subject, selection.spec),
        "config": lambda: commands.show_config(selection.spec),
        "doctor": lambda: commands.doctor(subject, selection.spec),
        "search": lambda: search.search(subject, selection.ready_spec()),
        "ask": lambda: search.ask(subject, selection.ready_spec()),
        "serve": lambda: search.serve(selection.ready_spec()),
        "plan": lambda: plan.show_plan(selection),
        "prefetch": lambda: build.prefetch(selection),
        "status": lambda: maintenance.status(selection),
        "cancel": lambda: maintenance.cancel(selection),
        "verify": lambda: maintenance.verify(selection),
        "gc": lambda: maintenance.collect_garbage(selection, delete=options.delete),
    }
    if command in WITH_MODELS and not options.multirun:
        selection.note_default_models()
    stage = "evaluate" if command in ("run", "reproduce") else command
    if (command, subject) == ("reproduce", "check"):
        check.check(selection.spec)
    elif command in others:
        others[command]()
    elif options.multirun and any(override.startswith("hydra/") for override in options.overrides):
        from pixelrag.cli.launcher import launch

        launch(stage, options.overrides, options.config_dir)
    else:
        build.build(stage, selection)


def argument_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:13} {summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="pixelrag",
        description=f"Retrieve and read screenshots, and compare that with parsed text.\n\ncommands:\n{listing}",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the commands above")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="your own config groups, as DIR/experiment/NAME.yaml"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values such as k=1,3")
    parser.add_argument("--version", action="version", version=f"pixelrag {metadata.version('pixelrag-lab')}")
    parser.add_argument("--delete", action="store_true", help="makes gc delete what it lists")
    parser.add_argument("--local_rank", help=argparse.SUPPRESS)  # DeepSpeed's launcher adds it
    return parser
