"""Tries inputs on a stand-in for the model, so that its first call stays its first call.

On Linux the trial runs in a forked child, where even the globals and caches that `forward`
touches are copies. Elsewhere it runs here, on a copy of the module that has meta tensors, and
then on a real copy if those leave a doubt.
"""

import contextlib
import copy
import ctypes
import gc
import io
import json
import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch
from torch import nn

from latencygui.worker.runtimes.torch.failures import no_warnings
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, make_arguments
from latencygui.worker.runtimes.torch.placement import held_modules

SEARCH_SECONDS = 10
_KILL_SECONDS = 20
# Below these, real CPU kernels are quicker than meta ones, and any operator has them.
_SMALL_MODEL, _SMALL_INPUT = 5_000_000, 1_000_000
_PR_SET_PDEATHSIG = 1
_ABOUT_META = re.compile(r"\bmeta\b|data-dependent|CUDA", re.IGNORECASE)
_ABOUT_SHAPE = re.compile(r"shape|size|dim|channel|height|width|rows|guard|unpack", re.IGNORECASE)

CAN_FORK = sys.platform == "linux"

Groups = Sequence[Sequence[Arguments]]


@dataclass(frozen=True)
class Verdict:
    accepted: int | None = None  # the first group of calls that ran
    plausible: int | None = None  # the first that failed for some reason other than its shapes
    objection: str = ""  # what the model said to the first group
    ran_here: bool = False  # Real kernels ran in this process, which warms the CPU's first call.


def first_accepted(model: Any, groups: Groups) -> Verdict:
    """Looks for the first group in which every call runs."""
    if CAN_FORK:
        return _in_child(model, groups)
    with torch.random.fork_rng(devices=[]):
        return _in_this_process(model, groups)


def _in_this_process(model: Any, groups: Groups) -> Verdict:
    if not isinstance(model, nn.Module):
        # A function cannot be copied, but the one module that it holds gives a hint.
        held = list(held_modules(model).values())
        hint = _search(held[0], groups, is_real=False) if len(held) == 1 else Verdict()
        return Verdict(plausible=hint.accepted or 0)
    verdict = _search(model, groups, is_real=False)
    # Meta tensors hold no values, so they do not show a position beyond its table.
    tables = sum(isinstance(part, nn.Embedding) for part in model.modules())
    is_sure = verdict.accepted is not None and verdict.plausible is None and tables < 2
    if is_sure or not _suits_the_cpu(model, groups[0]):
        return verdict
    return replace(_search(model, groups, is_real=True), ran_here=True)


def _in_child(model: Any, groups: Groups) -> Verdict:
    reading, writing = os.pipe()
    with open(reading, "rb") as answers:  # noqa: PTH123
        try:
            with no_warnings(DeprecationWarning):  # Python warns about forking with threads.
                child = os.fork()
            if child == 0:
                _answer_and_exit(writing, model, groups)
        except OSError:
            return Verdict(plausible=0)
        finally:
            os.close(writing)
        try:
            answer = answers.readline()
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    # With no answer the model has crashed or hung, which its real call will report.
    return Verdict(**json.loads(answer)) if answer else Verdict(plausible=0)


def _answer_and_exit(pipe: int, model: Any, groups: Groups) -> NoReturn:
    try:
        gc.disable()  # The parent's garbage may own windows or device memory.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_KILL_SECONDS)
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        sys.stdout = sys.stderr = os.fdopen(silence, "w")
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        verdict = _search(model, groups, _suits_the_cpu(model, groups[0]))
        os.write(pipe, json.dumps(vars(verdict)).encode() + b"\n")
    finally:
        os._exit(0)


def _search(model: Any, groups: Groups, is_real: bool) -> Verdict:
    try:
        stand_in, device = _stand_in(model, is_real)
    except Exception:  # It holds something that cannot be copied.
        return Verdict(plausible=0)
    plausible, objection = None, ""
    deadline = time.monotonic() + SEARCH_SECONDS
    for index, group in enumerate(groups):
        try:
            with torch.no_grad(), no_warnings():
                for plan in group:
                    call = make_arguments(plan, device, torch.float32, torch.Generator())
                    call = call.map_once(torch.clone)  # The model may write to its input.
                    stand_in(*call.args, **call.kwargs)
            return Verdict(index, plausible)
        except (Exception, SystemExit) as error:
            message = (str(error).strip().splitlines() or [""])[-1][:300]
            objection = objection or message
            if plausible is None and not _is_about_shapes(error, message):
                plausible = index
        # Other sizes seldom cure an error that was not about sizes.
        if time.monotonic() > deadline or (plausible is not None and index >= plausible + 12):
            break
    return Verdict(None, plausible, objection)


def _is_about_shapes(error: BaseException, message: str) -> bool:
    if isinstance(error, NotImplementedError) or _ABOUT_META.search(message):
        return False
    return isinstance(error, AssertionError | IndexError) or bool(_ABOUT_SHAPE.search(message))


def _suits_the_cpu(model: Any, group: Sequence[Arguments]) -> bool:
    if group[-1].count_elements() > _SMALL_INPUT:
        return False
    if not isinstance(model, nn.Module):
        return True
    tensors = [t for t in (*model.parameters(), *model.buffers()) if not nn.parameter.is_lazy(t)]
    on_cpu = all(tensor.device.type == "cpu" for tensor in tensors)
    if isinstance(model, torch.jit.ScriptModule):  # It cannot be copied without its weights.
        return on_cpu
    return on_cpu and sum(tensor.numel() for tensor in tensors) < _SMALL_MODEL


def _stand_in(model: Any, is_real: bool) -> tuple[Any, torch.device]:
    device = torch.device("cpu" if is_real else "meta")
    if not isinstance(model, nn.Module):
        return model, device
    model = getattr(model, "_orig_mod", model)  # A trial is not worth a compilation.
    if isinstance(model, torch.jit.ScriptModule) and not CAN_FORK:
        model = _reloaded(model, device)
    elif not is_real or not CAN_FORK:
        model = copy.deepcopy(model, _tensors_on(device, model)).to(device)
    with contextlib.suppress(NotImplementedError):  # An exported program has no eval().
        model.eval()
    return model.float(), device


def _reloaded(model: torch.jit.ScriptModule, device: torch.device) -> Any:
    """Copies TorchScript with its code, which `deepcopy` would share and the trial specialise."""
    with no_warnings():  # TorchScript is deprecated.
        torch.jit.save(model, saved := io.BytesIO())
        return torch.jit.load(io.BytesIO(saved.getvalue()), map_location="cpu").to(device)


def _tensors_on(device: torch.device, model: nn.Module) -> dict[int, Any]:
    """Makes a memo for `deepcopy`, which then copies no weights on their way to the meta device."""
    memo: dict[int, Any] = {}
    for part in model.modules():
        for value in (*part.parameters(False), *part.buffers(False), *vars(part).values()):
            if isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value):
                twin = value.detach().to(device, copy=True)
                is_parameter = isinstance(value, nn.Parameter)
                memo[id(value)] = nn.Parameter(twin, False) if is_parameter else twin
    return memo
