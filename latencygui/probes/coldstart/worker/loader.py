"""A loader: plain Python from launch to first result, cut into the phases that are timed."""

from __future__ import annotations

import ast
import dataclasses
import textwrap
from dataclasses import dataclass

from latencygui.probes.coldstart.spec import PHASES
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.load_steps import Steps

CODE_PHASES = tuple(PHASES)[1:]  # `python` has none
BENCHMARK_CODE = "torch.backends.cudnn.benchmark = True\n"


@dataclass(frozen=True)
class Conversion:
    """A file that a remedy makes once, from the usual loader's model."""

    name: str
    code: str  # follows the usual loader, and writes the file whose path is `converted`
    usual: str  # that loader


@dataclass(frozen=True)
class Loader:
    code: dict[str, str]  # by phase; empty where there is nothing to do
    conversion: Conversion | None = None

    def having(self, **changes: str) -> Loader:
        changed = {phase.replace("_", "-"): _block(text) for phase, text in changes.items()}
        return dataclasses.replace(self, code={**self.code, **changed})

    def phases_after_change(self, usual: Loader) -> list[str]:
        """Those before the first difference run the same code, and so differ only by noise."""
        differs = [self.code[phase] != usual.code[phase] for phase in CODE_PHASES]
        return list(CODE_PHASES[differs.index(True) :])

    def snippet(self, converted: str | None = None, stamp: str = "") -> str:
        """`stamp` is a call that a trial makes before and after each phase."""
        parts = [self._conversion_code(converted)]
        for phase in CODE_PHASES:
            if text := self.code[phase]:
                mark = f"{stamp}({phase!r})\n" if stamp else ""
                parts.append(f"# {phase}\n{mark}{text}{mark}")
        return "\n".join(filter(None, parts))

    def _conversion_code(self, path: str | None) -> str:
        if self.conversion is None:
            return ""
        once = textwrap.indent(self.conversion.usual + self.conversion.code, "    ")
        return (
            "import os\n"
            f"converted = {path or self.conversion.name!r}  # delete it when the model changes\n"
            f"if not os.path.exists(converted):  # once, and not timed\n{once}"
        )


def usual_loader(steps: Steps, conditions: Conditions, asked: Settings) -> Loader:
    """As people write it: read, build with random weights, copy the real ones in, move."""
    device = conditions.device
    start = f"import torch\ndevice = torch.device({device.id!r})\n"
    if asked.threads:
        start += f"torch.set_num_threads({asked.threads})\n"
    read_imports, read = _without_imports(steps.read)
    construct_imports, construct = _without_imports(steps.construct)
    imports = "".join(dict.fromkeys(read_imports + construct_imports))
    wait = f"torch.{device.kind}.synchronize()\n" if device.queues_work else ""
    call = f"with torch.{'enable_grad' if asked.grad else 'no_grad'}():\n"
    call += f"    y = {conditions.workload.call_code()}\n"
    if conditions.workload.returns_unfinished:
        imports += FINISH_CODE
    return Loader({}).having(
        import_torch=start,
        import_model=_block(steps.imports) + imports,
        device_init=_device_code(device.id) + wait,
        read_weights=read,
        construct=construct,
        apply_weights=steps.apply,
        to_device=_block(steps.place) + wait,
        first_call=BENCHMARK_CODE * conditions.is_on("cudnn_benchmark") + call + wait,
    )


def _device_code(device: str) -> str:
    kind, _, index = device.partition(":")
    choice = f"torch.{kind}.set_device(device)\n" if index not in ("", "0") else ""
    if kind == "cuda":
        return f"torch.cuda.init()\n{choice}"
    return "" if kind == "cpu" else f"{choice}torch.empty(1, device=device)\n"


def _without_imports(code: str) -> tuple[list[str], str]:
    """Import lines apart from the rest, since their time belongs to `import-model`."""
    statements = ast.parse(code).body
    numbers = {
        number
        for each in statements
        if isinstance(each, ast.Import | ast.ImportFrom)
        for number in range(each.lineno, (each.end_lineno or 0) + 1)
    }
    lines = list(enumerate(code.split("\n"), start=1))
    imports = [f"{line}\n" for number, line in lines if number in numbers]
    return imports, "\n".join(line for number, line in lines if number not in numbers)


def _block(text: str) -> str:
    return text.strip("\n") + "\n" if text.strip() else ""
