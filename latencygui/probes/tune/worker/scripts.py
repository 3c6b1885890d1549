"""Writes a candidate as code to paste, as a script, and as a folder that runs by itself."""

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

import torch

from latencygui.probes.tune.files import CODE_FILE, COPY_PREFIX, RUN_FILE
from latencygui.probes.tune.recipe import BENCHMARK, THREADS, Recipe, recipe_id, recipe_title
from latencygui.probes.tune.worker.orders import WinnersFiles
from latencygui.records.export_code import EXAMPLE_FILE
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.recording import Conditions
from latencygui.records.speedups import exports
from latencygui.worker.runtimes.torch.faster_generate import with_faster_generate

MOST_COPIED_BYTES = 500 * 10**6  # of checkpoints and inputs; more stays where it is
_FLAG = "torch.backends.cudnn.benchmark = True"
_START = """\
# {title}: run this file with Python.
import pathlib, statistics, sys, time

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))
"""
_LOAD = f"""\
model = load_faster(HERE)
args, kwargs, expected = torch.load(HERE / {EXAMPLE_FILE!r}, weights_only=False)
y = model(*args, **kwargs)
for found, wanted in zip(tensors_in(y), tensors_in(expected), strict=True):
    if wanted.numel():
        gap, size = (found.double() - wanted.double()).abs().max(), wanted.double().abs().max()
        print(f"An output of up to {{size:.3g}} is within {{gap:.2g}} of torch's.")
"""
_TIMING = """\
times = []
with torch.{mode}():
    while len(times) < 5 or sum(times[2:]) < 1:
        began = time.perf_counter()
        y = {call}
        torch.{device}.synchronize()
        times.append(time.perf_counter() - began)
print(f"A call takes {{statistics.median(times[2:]) * 1e3:.4g}} ms.")
"""


@dataclass(frozen=True)
class Scripts:
    recipe: Recipe
    conditions: Conditions  # the candidate's
    device: torch.device
    speed_up_code: str  # Its last line applies it. A recipe of settings has none.

    def to_paste(self) -> str:
        """Returns the code that follows the user's own loading."""
        return f"{self._with_settings(self.speed_up_code)}\n"

    def snippet(self) -> str:
        """Returns a script that stands alone."""
        call = f"with torch.{self._mode}():\n    y = {self.conditions.workload.call_code()}\n"
        return "\n".join([*self._head(), self._loading(self.speed_up_code), "", call])

    def write_folder(self, folder: Path) -> WinnersFiles:
        """Adds the code to `folder`, which already has the files of an export."""
        definitions, _, last_line = self.speed_up_code.rpartition("\n")
        lines, workload = self._head(), self.conditions.workload
        if exports(self.recipe):
            names, call = "load_faster, tensors_in", "model(*args, **kwargs)"
            own = f"{workload.setup_code}\n" if _has_own_class(folder / EXAMPLE_FILE) else ""
            loading = f"{own}\n{self._with_settings(_LOAD)}"
        else:
            names, call, loading = "speed_up", workload.call_code(), self._loading(last_line)
        if definitions:  # This comes early, since the model's folder may have a file of that name.
            lines.insert(1, f"from speed_up import {names}")
        loading, copies = self._with_copies(loading)
        start = _START.format(title=recipe_title(recipe_id(self.recipe)))
        timing = _TIMING.format(mode=self._mode, call=call, device=self.device.type)
        code = "\n".join([start, *lines, loading.rstrip(), "", timing])
        folder.mkdir(exist_ok=True)
        (folder / RUN_FILE).write_text(code, "utf-8")
        if definitions:
            (folder / CODE_FILE).write_text(f"import torch\n{definitions.rstrip()}\n", "utf-8")
        paths = {each.name: str(each) for each in sorted(folder.iterdir())} | copies
        return WinnersFiles(paths, _without_parents(_paths_in(code)))

    @property
    def _mode(self) -> str:
        return "enable_grad" if self.conditions.settings.grad else "no_grad"

    @property
    def _threads(self) -> str:
        return f"torch.set_num_threads({self.conditions.settings.threads})"

    @property
    def _sets_threads(self) -> bool:
        return any(step.startswith(THREADS) for step in self.recipe)

    def _head(self) -> list[str]:
        """Returns the imports, and the settings that the original had too."""
        device = self.device
        head = ["import torch", "", f"device = torch.device({str(device)!r})"]
        if device.index:
            head.append(f"torch.{device.type}.set_device(device)")
        if self.conditions.settings.cudnn_benchmark and BENCHMARK not in self.recipe:
            head.append(_FLAG)
        if device.type == "cpu" and not self._sets_threads:
            head.append(self._threads)
        if self.conditions.workload.returns_unfinished:
            head.append(FINISH_CODE)
        return head

    def _with_settings(self, code: str) -> str:
        own = [_FLAG] if BENCHMARK in self.recipe else []
        own += [self._threads] if self._sets_threads else []
        return "\n\n".join(filter(None, ["\n".join(own), code]))

    def _loading(self, applying: str) -> str:
        """Returns the lines that leave `model` as what is called."""
        workload, code = self.conditions.workload, self._with_settings(applying)
        if workload.new_tokens and applying:
            return with_faster_generate(workload, code).setup_code
        return f"{workload.setup_code}\n\n{code}"

    def _with_copies(self, code: str) -> tuple[str, dict[str, str]]:
        """Makes the code read checkpoints and inputs from its folder, and lists what to copy."""
        copies, room = dict[str, str](), MOST_COPIED_BYTES
        for path in map(Path, _paths_in(code)):
            # The user's code, and a file that it is given, may need what lies beside them.
            is_theirs = path.suffix == ".py" or str(path) in self.conditions.model.architecture
            name = COPY_PREFIX + re.sub(r"[^A-Za-z0-9_.-]|\W$", "_", path.name[-80:])
            if is_theirs or not path.is_file() or name in copies or path.stat().st_size > room:
                continue
            if repr(str(path)) in code:
                code = code.replace(repr(str(path)), f"str(HERE / {name!r})")
                copies[name], room = str(path), room - path.stat().st_size
        return code, copies


def _has_own_class(example: Path) -> bool:
    """Tells whether an input or an output is of a class that only the model's code defines."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(example)
    return any(name.partition(".")[0] not in ("torch", "transformers") for name in names)


def _paths_in(code: str) -> list[str]:
    """Lists the files and folders that the code names in full."""
    values = (node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant))
    texts = dict.fromkeys(each for each in values if isinstance(each, str) and len(each) > 1)
    # Path would raise for a name that is too long.
    return [each for each in texts if Path(each).is_absolute() and os.path.exists(each)]  # noqa: PTH110


def _without_parents(paths: list[str]) -> tuple[str, ...]:
    return tuple(each for each in paths if not any(Path(each) in Path(p).parents for p in paths))
