"""A process that calls functions one after another, and keeps what they load or open between calls.

Requests and replies are pickles on its standard input and output. It ends when its input or its parent does; and
if it crashes, only the item in hand is lost.
"""

import os
import pickle
import platform
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, suppress
from threading import Lock, Thread
from typing import Any, TypeVar

from cyclebook.errors import BadInput, CyclebookError, ToolFault, system_fault
from cyclebook.stopping import is_stopping
from cyclebook.study.sweep.identity import identity

GRACE_SECONDS = 20
# The imports take a second, in which Ctrl-C must already be quiet.
WORKER = f"""
from cyclebook.stopping import stoppable
with stoppable():
    from {__name__} import serve
    serve()
"""
# Each core has its own process, so a library's pool of threads would only get in the way.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

T = TypeVar("T")
_stack, _opened = ExitStack(), dict[Hashable, Any]()


def pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        raise BadInput(
            f"It cannot be sent to a worker: {error}. Use functions and classes from the top of a module."
        ) from None


def request_for(function: Callable[[Any], Any], item: object) -> bytes:
    """The call is wrapped twice, so that a worker of another version refuses it before it tries to read it."""
    return pickle.dumps((identity(), pickled((function, item))))


def kept_open(opener: Callable[..., AbstractContextManager[T]], *arguments: Hashable) -> T:
    """For a function that runs in a worker: `opener(*arguments)`, entered once and left when the worker ends."""
    if (key := (opener, arguments)) not in _opened:
        _opened[key] = _stack.enter_context(opener(*arguments))
    opened: T = _opened[key]
    return opened


class Processes:
    """As many as are asked at once. Each starts on first use, so a sweep that is all cached starts none."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._lock, self._closed = Lock(), False

    def ask(self, request: bytes) -> bytes:
        """The pickle of a result, or of an error."""
        with self._lock:
            if self._closed:
                raise ToolFault("The sweep was stopped.")
            self._idle = [each for each in self._idle if each.poll() is None]
            self._busy.add(process := self._idle.pop() if self._idle else _start())
        assert process.stdin and process.stdout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply: bytes = pickle.load(process.stdout)  # each of its own waits is bounded
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            _stop(process)
            self._busy.discard(process)
            raise ToolFault(
                f"The process that worked on it ended with status {process.returncode}. "
                "If memory ran out, use fewer --jobs."
            ) from None
        with self._lock:
            self._busy.discard(process)
            self._idle.append(process)
        return reply

    def close(self) -> None:
        with self._lock:
            self._closed, busy, idle = True, list(self._busy), list(self._idle)
        for process in busy:
            process.terminate()
        for process in busy + idle:
            _stop(process)


def _start() -> subprocess.Popen[bytes]:
    path = os.pathsep.join(each or os.curdir for each in sys.path)  # it imports what its parent can
    return subprocess.Popen(
        [sys.executable, "-P", "-c", WORKER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=ONE_THREAD | dict(os.environ) | {"PYTHONPATH": path},
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def serve() -> None:
    replies, own = os.fdopen(os.dup(1), "wb"), identity()
    os.dup2(2, 1)  # what a library prints must not mix with the replies
    Thread(target=_stop_when_orphaned, args=(os.getppid(),), daemon=True).start()
    with _stack, suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_reply(pickle.load(sys.stdin.buffer), own), replies)
            replies.flush()


def _reply(request: bytes, own: dict[str, str]) -> bytes:
    try:
        wanted, call = pickle.loads(request)
        _check_same(own, wanted)
        function, item = _read(call)
        return pickled(function(item))
    except CyclebookError as error:
        return pickled(error)
    except Exception as error:
        if is_stopping():  # a library turned the exit into an error of its own
            raise
        if isinstance(error, OSError):
            return pickled(system_fault(error))
        traceback.print_exc()  # a bug, whose traceback its author needs
        return pickled(ToolFault(f"A worker on {platform.node()} failed with {error!r}."))


def _check_same(own: dict[str, str], wanted: dict[str, str]) -> None:
    if differences := [
        f"{key}: {own.get(key)}, not {wanted[key]}" for key in wanted if own.get(key) != wanted[key]
    ]:
        raise ToolFault(
            f"A worker on {platform.node()} could give other results ({'; '.join(differences)}). "
            "Install the same Cyclebook and requirements.txt everywhere, and start the workers again."
        )


def _read(call: bytes) -> Any:
    try:
        return pickle.loads(call)
    except (ImportError, AttributeError) as error:
        raise BadInput(
            f"A worker on {platform.node()} cannot import what it was sent: {error}. "
            "Put it in a module that the workers have, not in the main script."
        ) from None


def _stop_when_orphaned(parent: int) -> None:
    """A parent that is killed cannot stop us, and the item in hand may take minutes."""
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)
