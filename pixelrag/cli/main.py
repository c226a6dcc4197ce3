"""The entry point. It imports nothing heavy before it knows the command."""

import argparse
import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

COMMANDS = {
    "run": "build everything, print the table and write the report",
    "crawl": "fetch URL lists, sitemaps or feeds into WARC files",
    "render": "pages to shards of screenshot tiles",
    "sheet": "a contact sheet of the rendered corpus",
    "shot": "one URL, file or page of the corpus as image files",
    "chunk": "pages to shards of parsed text",
    "pairs": "training questions with their tiles and hard negatives",
    "datastore": "a few thousand tiles on which to compare retrievers",
    "train": "fine-tune the encoder with LoRA",
    "train-reader": "fine-tune the reader on compressed tiles",
    "embed": "tiles or chunks to vectors",
    "index": "build the search indexes",
    "evaluate": "the same as run",
    "plan": "show what is cached and what would be built",
    "doctor": "check the browser, GPU, FAISS, endpoints and the tuned encoder",
    "config": "print every setting, with the overrides applied",
}
EXAMPLES = """examples:
  pixelrag run experiment=demo
  pixelrag run corpus.path=docs/ questions.path=questions.jsonl models=small reader=none
  pixelrag render corpus.path=wikipedia.zim tiles.height=512 workers=8
  pixelrag run -m experiment=demo tiles.height=512,1024 seed=0,1
  pixelrag shot report.pdf shot.path=pictures
  pixelrag plan experiment=demo k=3 format=json

A stage command builds whatever it lacks upstream, and prints its folder last."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.command == "shot" and not options.overrides:
        parser.error("shot takes a URL or a file first, as in: pixelrag shot page.html")
    if options.multirun and options.command in ("crawl", "shot", "doctor", "config"):
        parser.error(f"{options.command} cannot be swept")
    _set_up_process()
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
    from pixelrag.cli import commands
    from pixelrag.cli.config import load_config

    if options.command == "shot":
        target, *overrides = options.overrides
        commands.shoot(target, load_config(overrides, options.config_dir))
        return
    stage = "evaluate" if options.command == "run" else options.command
    if options.multirun:
        from pixelrag.cli.multirun import load_points

        commands.sweep(None if stage == "plan" else stage, load_points(options.overrides, options.config_dir))
        return
    spec = load_config(options.overrides, options.config_dir)
    others = {
        "crawl": commands.run_crawl,
        "plan": commands.show_plan,
        "config": commands.show_config,
        "doctor": commands.doctor,
    }
    if options.command in others:
        others[options.command](spec)
    else:
        commands.build(stage, spec)


def _parser() -> argparse.ArgumentParser:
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
    parser.add_argument("--local_rank", help=argparse.SUPPRESS)  # DeepSpeed's launcher adds it
    return parser


def _set_up_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # batch jobs may run in an ASCII locale
    log = logging.getLogger("pixelrag")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    # Unwinding closes the browsers and workers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
