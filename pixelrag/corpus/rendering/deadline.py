"""A deadline for native code, which no signal handler can interrupt."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

from pixelrag.corpus.pages import PageError
from pixelrag.types import T


def within(seconds: float, work: Callable[[], T]) -> T:
    """Runs `work` in a fork, so that a hang or a crash costs one page. Only Linux's libraries survive a fork."""
    if sys.platform != "linux":
        return work()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run, args=(seconds, work, sender))
    with receiver:
        with sender:
            child.start()
        try:
            result, error = receiver.recv()
        except (EOFError, OSError):
            child.join()
            timed_out = child.exitcode == -signal.SIGALRM
            reason = f"not drawn within render.timeout={seconds:g} s" if timed_out else "drawing it crashed"
            raise PageError(reason, transient=True) from None
        finally:
            child.kill()
            child.join()
    if error:
        raise error
    return result


def _run(seconds: float, work: Callable[[], object], sender: Connection) -> None:
    # The child keeps its own time, so it ends even if its parent is killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        sender.send((work(), None))
    except PageError as error:
        sender.send((None, error))
