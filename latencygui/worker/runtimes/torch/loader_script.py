"""Writes a loader: plain Python from launch to first result, in phases that can be timed."""

import ast
import textwrap
from dataclasses import dataclass

from latencygui.records.finishing import FINISH_CODE
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.generating import TAKE_GENERATE
from latencygui.worker.runtimes.torch.load_steps import Steps

BENCHMARK_CODE = "torch.backends.cudnn.benchmark = True\n"
# After a loader, this expression names the tensors of its model that have no values.
META_TENSORS_CODE = """[
    f'{path}.{name}'.lstrip('.')
    for path, part in (model.named_modules() if isinstance(model, torch.nn.Module) else ())
    for name, value in [*part._parameters.items(), *part._buffers.items(), *vars(part).items()]
    if isinstance(value, torch.Tensor) and value.is_meta
]"""


@dataclass(frozen=True)
class Conversion:
    """Describes a file that a remedy makes once, from the usual loader's model."""

    name: str
    code: str  # follows the usual loader, and writes the file whose path is `converted`
    usual: str  # that loader


@dataclass(frozen=True)
class Loader:
    """Holds the code of each phase, which is empty where there is nothing to do."""

    import_torch: str
    import_model: str
    device_init: str
    read_weights: str
    construct: str
    apply_weights: str
    to_device: str
    first_call: str
    conversion: Conversion | None = None

    @property
    def code(self) -> dict[str, str]:
        """Returns whole lines of code by the ID of their phase, such as `import-torch`."""
        phases = [name for name in vars(self) if name != "conversion"]
        return {name.replace("_", "-"): _block(getattr(self, name)) for name in phases}

    def phases_after_change(self, usual: "Loader") -> list[str]:
        """Returns the phases from the first changed one on. Earlier ones differ only by noise."""
        differs = [text != usual.code[phase] for phase, text in self.code.items()]
        return list(self.code)[differs.index(True) :]

    def snippet(self, converted: str | None = None, stamp: str = "") -> str:
        """Returns the whole script, with a call of `stamp` before and after each phase."""
        parts = [self._conversion_code(converted)]
        for phase, text in self.code.items():
            if text:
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
    """Writes the loader that people write: read, build with random weights, fill them in, move."""
    device = conditions.device
    start = f"import torch\ndevice = torch.device({device.id!r})\n"
    if asked.threads:
        start += f"torch.set_num_threads({asked.threads})\n"
    read_imports, read = _split_imports(steps.read)
    construct_imports, construct = _split_imports(steps.construct)
    imports = "".join(dict.fromkeys(read_imports + construct_imports))
    wait = f"torch.{device.kind}.synchronize()\n" if device.queues_work else ""
    benchmark = BENCHMARK_CODE if conditions.is_on("cudnn_benchmark") else ""
    call = f"with torch.{'enable_grad' if asked.grad else 'no_grad'}():\n"
    workload, place = conditions.workload, steps.place
    if workload.new_tokens:  # `model` stays the module, whose weights the remedies work on.
        place = place.removesuffix(TAKE_GENERATE)
        call += f"    y = model.generate({workload.arguments_code})\n"
    else:
        call += f"    y = {workload.call_code()}\n"
    if workload.returns_unfinished:
        imports += FINISH_CODE
    return Loader(
        import_torch=start,
        import_model=_block(steps.imports) + imports,
        device_init="" if steps.runs_script else _device_code(device.id) + wait,
        read_weights=_block(read),
        construct=_block(construct),
        apply_weights=_block(steps.apply),
        to_device=_block(place) + wait,
        first_call=benchmark + call + wait,
    )


def _device_code(device: str) -> str:
    kind, _, index = device.partition(":")
    choice = f"torch.{kind}.set_device(device)\n" if index not in ("", "0") else ""
    if kind == "cuda":
        return f"torch.cuda.init()\n{choice}"
    return "" if kind == "cpu" else f"{choice}torch.empty(1, device=device)\n"


def _split_imports(code: str) -> tuple[list[str], str]:
    """Takes the import lines from the rest, since their time belongs to `import-model`."""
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
