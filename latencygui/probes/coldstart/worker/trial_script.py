"""Writes the script of one trial: a loader, with a clock reading before and after each phase.

The script writes a byte to its stdout at each reading, and a zero once it has its result. Then it
leaves the files `outputs` and `report`, and one for each conversion, in the scratch folder.
That part imports torch, which the loader of another runtime has not.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from latencygui.records.finishing import FINISH_CODE
from latencygui.records.model import Workload
from latencygui.worker.comparer import values
from latencygui.worker.runtimes.torch.loader_script import META_TENSORS_CODE, Loader

PHASE_MARK = "cold start phase:"  # It starts each phase in the log of imports.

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
import torch
def _report(name, content):
    import json
    with open(_os.path.join({folder!r}, name), 'w') as file:
        json.dump(content, file)
_meta_tensors = {meta_tensors}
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
_report('report', {{'stamps': _stamps, 'second_call_ms': _second, 'meta_tensors': _meta_tensors,
                   'is_unfinished': _is_unfinished, 'changes_input': _changes_input}})
for _name, converted, _code in {conversions!r}:
    try:
        exec(_code)
        _report(_name, None)
    except Exception as _error:
        _report(_name, f'{{type(_error).__name__}}: {{_error}}')
_os._exit(0)
"""


@dataclass(frozen=True)
class TrialReport:
    """Holds what the script writes to `report`."""

    stamps: tuple[tuple[str, int], ...]  # phase and perf_counter_ns
    second_call_ms: float | None
    meta_tensors: tuple[str, ...]  # the names of those left without values
    is_unfinished: bool  # its call returned before the work was done
    changes_input: bool


def timed_script(loader: Loader, folder: Path) -> str:
    converted = str(folder / loader.conversion.name) if loader.conversion else None
    body = _PROLOGUE.format(mark="pass") + loader.snippet(converted, "_stamp")
    return body + _epilogue(loader, folder, {})


def warm_up_script(
    usual: Loader, remedies: Mapping[str, Loader], workload: Workload, folder: Path
) -> str:
    """Returns a script that marks its phases in the log, and makes the remedies' files."""
    call = _BEFORE_CALL.format(workload.arguments_code) + usual.first_call
    loader = replace(usual, first_call=call)
    body = _PROLOGUE.format(mark=_mark_code("{phase}")) + loader.snippet(stamp="_stamp")
    after_call = f"{_mark_code('')}\nimport torch\n{FINISH_CODE}{_AFTER_CALL}"
    return body + after_call + _epilogue(loader, folder, remedies)


def _mark_code(phase: str) -> str:
    return f"_os.write(2, f'\\n{PHASE_MARK}{phase}\\n'.encode())"


def _epilogue(loader: Loader, folder: Path, remedies: Mapping[str, Loader]) -> str:
    conversions = [
        (name, str(folder / each.conversion.name), each.conversion.code)
        for name, each in remedies.items()
        if each.conversion
    ]
    return _EPILOGUE.format(
        folder=str(folder),
        call=loader.code["first-call"],
        conversions=conversions,
        meta_tensors=META_TENSORS_CODE,
        values_file=values.__file__,
    )
