"""Runs a loader in a fresh interpreter that imports nothing of ours, and times it from outside."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from latencygui.probes.coldstart.worker.loader import Loader
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.model import Workload
from latencygui.worker.comparer import values
from latencygui.worker.probing.context import ProbeContext

PHASE_MARK = "cold start phase:"
LOG_TAIL = 8000

# Python has loaded these two modules before any script starts, so the prologue costs nothing.
_PROLOGUE = """\
import os as _os, time as _time
_stamps = [('python', _time.perf_counter_ns())]
_channel = _os.dup(1)
_os.dup2(2, 1)
def _stamp(phase):
    _stamps.append((phase, _time.perf_counter_ns()))
    _os.write(_channel, bytes([1]))
    {mark}
def _tensors(value):
    if isinstance(value, (torch.Tensor, bool, int, float)):
        return [torch.as_tensor(value)]
    if not isinstance(value, (list, tuple)):
        is_mapping = hasattr(value, 'items')
        value = (value if is_mapping else getattr(value, '__dict__', {{}})).values()
    return [tensor for item in value for tensor in _tensors(item)]
_is_unfinished = _changes_input = False
"""
# The untimed process runs these around its call, to learn what kind of call it is.
_BEFORE_CALL = """\
def _inputs():
    try:
        return [t.detach().to('cpu', copy=True) for t in _tensors((lambda *a, **k: (a, k))({}))]
    except Exception:
        return []
_given = _inputs()
"""
_AFTER_CALL = """\
_is_unfinished = finish(y) is not y
_changes_input = len(_now := _inputs()) != len(_given) or not all(
    a.layout != torch.strided or torch.equal(a, b) for a, b in zip(_now, _given)
)
"""
_EPILOGUE = """
_os.write(_channel, bytes(1))
def _report(name, content):
    import json
    with open(_os.path.join({folder!r}, name), 'w') as file:
        json.dump(content, file)
_hollow = [
    f'{{path}}.{{name}}'.lstrip('.')
    for path, part in (model.named_modules() if isinstance(model, torch.nn.Module) else ())
    for name, value in [*part._parameters.items(), *part._buffers.items(), *vars(part).items()]
    if isinstance(value, torch.Tensor) and value.is_meta
]
try:
    _ours = __import__('runpy').run_path({values_file!r})
    _outputs = _ours['copied'](_ours['values_in'](y)).values()
    _outputs = [each for each in _outputs if not (isinstance(each, str) and each == 'None')]
except Exception:
    _outputs = []
torch.save(_outputs, _os.path.join({folder!r}, 'outputs'))
try:
    _code = compile({call!r}, 'second call', 'exec')
    _began = _time.perf_counter_ns()
    exec(_code)
    _second = (_time.perf_counter_ns() - _began) / 1e6
except Exception:
    _second = None
_report('report', {{'stamps': _stamps, 'second_call_ms': _second, 'hollow': _hollow,
                   'is_unfinished': _is_unfinished, 'changes_input': _changes_input}})
for _name, converted, _code in {conversions!r}:
    try:
        exec(_code)
        _report(_name, None)
    except Exception as _error:
        _report(_name, f'{{type(_error).__name__}}: {{_error}}')
_os._exit(0)
"""
# The worker may be killed at any time, and a converted model is too large to leave behind.
_SWEEPER = """\
import shutil, sys, time
sys.stdin.read()
for wait in (0, 1):
    time.sleep(wait)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


class Stopped(Exception):
    """The user cancelled."""


class TrialFailed(Exception):
    def __init__(self, said: str, log: str = "") -> None:
        super().__init__(first_line(said))
        self.log = log


@dataclass
class Trial:
    phases_ms: dict[str, float]  # from the process's own stamps; 0 where it has no code
    total_ms: float  # on our clock, from the launch until it says that it has its result
    second_call_ms: float | None
    hollow: list[str]  # tensors left on the meta device
    outputs: list[Any]
    log: str
    conversion_errors: dict[str, str] = field(default_factory=dict)
    is_unfinished: bool = False  # its call returned before the work was done


def first_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[0][:300]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="latencygui-", ignore_cleanup_errors=True) as folder:
        sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # outlives the worker's process group; ignored on Windows
        )
        yield Path(folder)
    sweeper.kill()
    sweeper.communicate()


@dataclass
class Runner:
    folder: Path
    context: ProbeContext
    _changes_input = False  # so a second call would be timed on other data

    def warm_up(self, usual: Loader, remedies: Mapping[str, Loader], workload: Workload) -> Trial:
        """Not timed: it lists its imports, and then makes the files that the remedies need."""
        conversions = [
            (name, str(self.folder / loader.conversion.name), loader.conversion.code)
            for name, loader in remedies.items()
            if loader.conversion
        ]
        before = _BEFORE_CALL.format(workload.arguments_code)
        call = before + usual.code["first-call"]
        trial = self._run(usual.having(first_call=call), None, conversions, lists_imports=True)
        for name, _, _ in conversions:
            try:
                error = json.loads((self.folder / name).read_text())
            except (OSError, ValueError):
                error = "the process died"
            if error:
                trial.conversion_errors[name] = first_line(error)
        return trial

    def run(self, loader: Loader, limit_s: float | None = None) -> Trial:
        return self._run(loader, limit_s, [], lists_imports=False)

    def _run(
        self, loader: Loader, limit_s: float | None, conversions: list[Any], lists_imports: bool
    ) -> Trial:
        import torch

        def mark(phase_code: str) -> str:
            write = f"_os.write(2, f'\\n{PHASE_MARK}{phase_code}\\n'.encode())"
            return write if lists_imports else "pass"

        converted = str(self.folder / loader.conversion.name) if loader.conversion else None
        epilogue = _EPILOGUE.format(
            folder=str(self.folder),
            call=loader.code["first-call"],
            conversions=conversions,
            values_file=values.__file__,
        )
        script, report = self.folder / "cold_start_trial.py", self.folder / "report"
        text = _PROLOGUE.format(mark=mark("{phase}")) + loader.snippet(converted, "_stamp")
        if lists_imports:
            text += f"{mark('')}\n{FINISH_CODE}{_AFTER_CALL}"
        script.write_text(text + epilogue, encoding="utf-8")
        report.unlink(missing_ok=True)

        command = [sys.executable, *["-X", "importtime"] * lists_imports, str(script)]
        launched, answered, status, log = self._launch(command, limit_s)
        if answered is None or not report.exists():
            raise _failure(status, log)
        content = json.loads(report.read_text())
        phases = dict.fromkeys(("python", *loader.code), 0.0)
        began = {"python": launched}
        for phase, stamp in content["stamps"]:
            # perf_counter is one clock for the whole system since Python 3.10.
            phases[phase] = (stamp - began.setdefault(phase, stamp)) / 1e6
        outputs = torch.load(self.folder / "outputs", weights_only=True)
        total_ms = (answered - launched) / 1e6
        self._changes_input |= content["changes_input"]
        second_ms = None if self._changes_input else content["second_call_ms"]
        return Trial(
            phases,
            total_ms,
            second_ms,
            content["hollow"],
            outputs,
            log,
            {},
            content["is_unfinished"],
        )

    def _launch(
        self, command: list[str], limit_s: float | None
    ) -> tuple[int, int | None, int, str]:
        """When it was launched and when it answered, its exit status, and what it printed."""
        answers: list[int] = []
        with tempfile.TemporaryFile() as log:
            launched = time.perf_counter_ns()
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.context.environment,
                cwd=self.context.folder,
            )

            def listen() -> None:
                assert process.stdout is not None
                stamps = 0
                with process.stdout:
                    while block := os.read(process.stdout.fileno(), 4096):
                        if b"\0" in block:
                            answers.append(time.perf_counter_ns())
                        # --timeout is for each phase of the usual loader after torch's import.
                        stamps += block.count(1)
                        self.context.pulse.beat(stamps >= 2 and not answers and limit_s is None)

            listener = threading.Thread(target=listen, daemon=True)
            listener.start()
            try:
                self._wait(process, limit_s)
            finally:
                process.kill()
                process.wait()
            listener.join(0 if answers else 1)  # a child of the model may keep the pipe open
            self.context.pulse.beat()
            log.seek(0)
            printed = log.read().decode(errors="replace")
        return launched, answers[0] if answers else None, process.returncode, printed

    def _wait(self, process: subprocess.Popen[bytes], limit_s: float | None) -> None:
        began = time.monotonic()
        while process.poll() is None:
            if self.context.should_stop:
                raise Stopped
            if limit_s is not None and time.monotonic() - began > limit_s:
                raise TrialFailed(f"no result after {limit_s:.0f} s")
            time.sleep(0.05)


def _failure(status: int, log: str) -> TrialFailed:
    lines = [x for x in log.splitlines() if x and not x.startswith(("import time:", PHASE_MARK))]
    starts = [at for at, line in enumerate(lines) if line.startswith("Traceback (most recent")]
    said = f"its process ended with {'signal' if status < 0 else 'exit status'} {abs(status)}"
    if status == 1 and starts:
        said = next((line for line in lines[starts[-1] + 1 :] if not line[0].isspace()), said)
    return TrialFailed(said, "\n".join(lines)[-LOG_TAIL:])
