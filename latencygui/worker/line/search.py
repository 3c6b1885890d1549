"""Runs the script, and either carries on inside the line's call or says why there is none."""

import _thread
import asyncio
import builtins
import contextlib
import functools
import os
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, NoReturn

from latencygui.protocol.watchdog import Pulse
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.script import Script, checked_script
from latencygui.records.source import parse_source
from latencygui.worker.failures import explain
from latencygui.worker.line import misses
from latencygui.worker.line.interception import Call, Interception, Place
from latencygui.worker.line.statement import MARKS, Statement
from latencygui.worker.script.output import CapturedOutput
from latencygui.worker.script.own_files import own_path
from latencygui.worker.script.running import prepare_script, run_script
from latencygui.worker.script.torch_hooks import when_torch_is_imported

if TYPE_CHECKING:
    from latencygui.worker.line.choosing import Choice

TICK_S = 0.1
REPEATS = 10  # of one line, after which the script is taken to be in a loop
LOOP_SHARE = 1 / 30  # of --timeout, that a loop may run without a new line calling a module
SHORTEST_LOOP_S = 5.0
_real_path = functools.cache(os.path.realpath)


def run_to_line(
    request: ModelRequest,
    timeout_s: float,
    pulse: Pulse,
    send: Callable[[Message], None],
    carry_on: Callable[[], object],
) -> NoReturn:
    """Calls `carry_on` once `runtimes.load` can load this request, or sends a failure."""
    try:
        _Search(request, timeout_s, pulse, send, carry_on).run()
    except Exception as error:
        _fail(send, explain(error, None))


def _fail(send: Callable[[Message], None], failure: Failure) -> NoReturn:
    send({"type": "failed", "failure": failure.to_plain()})
    os._exit(0)


def _script_of(request: ModelRequest) -> Script:
    if request.arch or request.weights:
        text = "A script builds its own model, so there is no architecture or weights to choose."
        raise Failure("usage", f"{text} Leave out --arch and --weights.")
    name = request.script or parse_source(request.source).path
    if not request.script_is_module:
        name = checked_script(name, (), in_its_folder=bool(request.folder)).script
    return Script(name, request.script_arguments, request.folder, request.script_is_module)


class _Search:
    def __init__(
        self,
        request: ModelRequest,
        timeout_s: float,
        pulse: Pulse,
        send: Callable[[Message], None],
        carry_on: Callable[[], object],
    ) -> None:
        self._timeout_s, self._pulse, self._send, self._carry_on = timeout_s, pulse, send, carry_on
        self._first_folder, self._pid = Path.cwd(), os.getpid()
        self._script = _script_of(request)
        source = parse_source(request.source).absolute()
        assert source.line is not None
        self._statement = Statement(Path(source.path), source.line)
        self._file = _real_path(source.path)
        self._interception = Interception(self._hear)
        self._choice: Choice | None = None
        self._callers: dict[tuple[Path, int], dict[str, None]] = {}
        self._counts: Counter[object] = Counter()
        self._has_run: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._looping_since: float | None = None
        self._was_reached = self._is_over = False
        self._lock = threading.RLock()  # Whoever ends the search keeps it for good.
        self._path = list(sys.path)
        self._streams = os.dup(1), os.dup(2)
        self._output = CapturedOutput()

    def run(self) -> NoReturn:
        code, statement = prepare_script(self._script), self._statement
        stage = f"Running the script up to line {statement.line} of {statement.path.name}"
        self._send({"type": "stage", "text": stage})
        vars(builtins)[MARKS] = self
        if "torch" in sys.modules:  # A sitecustomize.py may have imported it.
            self._interception.install(sys.modules["torch"])
        else:
            when_torch_is_imported(self._interception.install)
        # A script may count or join the threads that `threading` knows of.
        _thread.start_new_thread(self._limit_time, ())
        status, error = run_script(self._script, code, self._rewrite)
        if os.getpid() != self._pid:
            os._exit(status)
        with self._lock:
            self._take_choice()
            if status:
                output, arguments = self._output.tail(), self._script.arguments
                raise misses.script_failed(
                    statement, self._callers, status, error, output, arguments
                )
            self._give_up("the script ran to its end")

    def begin(self) -> None:
        """Notes that the statement begins."""
        self._was_reached = True
        self._count(MARKS)

    def end(self) -> None:
        """Takes the best of the statement's calls, now that it makes no more."""
        if os.getpid() == self._pid:
            with self._lock:
                self._take_choice()

    def _rewrite(self, name: str) -> CodeType | None:
        return self._statement.with_marks(name) if _real_path(name) == self._file else None

    def _is_at_line(self, place: Place) -> bool:
        return place[1] in self._statement.lines and _real_path(place[0]) == self._file

    def _hear(self, call: Call) -> None:
        if os.getpid() != self._pid:  # It is a loader's worker.
            return
        with self._lock:
            if self._is_over:
                return
            try:
                self._consider(call)
            except Exception as error:  # The script must not see it, and might swallow it.
                _fail(self._send, explain(error, None))

    def _consider(self, call: Call) -> None:
        if "latencygui.worker.line.choosing" not in sys.modules:
            with self._our_imports():
                import latencygui.worker.line.choosing  # noqa: F401
        from latencygui.worker.line.choosing import Choice, kind_of

        if call.checks_a_trace:
            return
        if any(map(self._is_at_line, call.places)):
            self._choice = self._choice or Choice(self._statement)
            at_line = (
                f for f, at in zip(call.frames, call.places, strict=False) if self._is_at_line(at)
            )
            if self._choice.consider(call, next(at_line, None)):
                self._take_choice()
        if call.is_outermost:
            for file, line in call.places:
                if os.path.isabs(file) and (path := own_path(file)):  # noqa: PTH117
                    self._count((path, line))
                    self._callers.setdefault((path, line), {})[kind_of(call.model)] = None
        self._has_run[id(call.model)] = call.model

    def _count(self, line: object) -> None:
        self._counts[line] += 1
        if self._counts[line] == 1:
            self._looping_since = None
        elif self._counts[line] >= REPEATS and self._looping_since is None:
            self._looping_since = time.monotonic()

    @property
    def _loop_limit_s(self) -> float:
        return max(SHORTEST_LOOP_S, self._timeout_s * LOOP_SHARE)

    def _has_looped_long(self) -> bool:
        since = self._looping_since
        return since is not None and time.monotonic() - since > self._loop_limit_s

    def _limit_time(self) -> None:
        began = time.monotonic()
        while not self._is_over:
            time.sleep(TICK_S)
            self._pulse.beat(is_users_code=True)  # Ours is the better message, while we can run.
            is_late = time.monotonic() - began > self._timeout_s
            if (is_late or self._has_looped_long()) and self._lock.acquire(timeout=TICK_S):
                self._take_choice()
                if is_late:
                    until = f"after {self._timeout_s:g} s the script was {self._whereabouts()}"
                else:
                    until = f"the script went round a loop for {self._loop_limit_s:.3g} s"
                self._give_up(f"{until}. If it only needs longer, raise --timeout")

    def _whereabouts(self) -> str:
        main = sys._current_frames()[threading.main_thread().ident or 0]
        for frame, line in traceback.walk_stack(main):
            name = frame.f_code.co_filename
            if os.path.isabs(name) and own_path(name):  # noqa: PTH117
                return f"at {Path(name).name}:{line}"
        return "still running"

    def _give_up(self, until: str) -> NoReturn:
        _fail(self._send, misses.no_call(self._statement, self._was_reached, self._callers, until))

    def _take_choice(self) -> None:
        """Returns only if the line has called no module yet."""
        if self._choice is None:
            return
        self._is_over, vars(builtins)[MARKS] = True, None
        try:
            with self._our_imports():
                self._hand_over(self._choice)
                self._carry_on()
        except BaseException as error:  # It must never unwind the script.
            traceback.print_exc()
            _fail(self._send, explain(error, None))
        os._exit(0)

    def _hand_over(self, choice: "Choice") -> None:
        from latencygui.worker.line.stopping import stop_script
        from latencygui.worker.runtimes.torch import caught_call

        notes = stop_script()
        self._interception.remove()
        asyncio._set_running_loop(None)  # That of an `async` script will never turn again.
        for number, stream in enumerate(self._streams, start=1):
            os.dup2(stream, number)
        call = choice.outcome()
        call.has_run |= id(call.module) in self._has_run
        call.modes.enter()
        origin = caught_call.Origin(self._script, self._statement.line, self._first_folder, notes)
        caught_call.keep(call, origin)
        self._pulse.beat()

    @contextlib.contextmanager
    def _our_imports(self) -> Iterator[None]:
        """Keeps a statistics.py beside the script from standing in for Python's in our imports."""
        path, theirs = list(sys.path), {}
        sys.path[:] = dict.fromkeys([*self._path, *path])
        for name in sys.stdlib_module_names & sys.modules.keys():
            file = getattr(sys.modules[name], "__file__", None)
            if name != "__main__" and file and own_path(file):
                theirs[name] = sys.modules.pop(name)
        try:
            yield
        finally:
            sys.path[:] = path
            sys.modules.update(theirs)
