"""Source text that reads a checkpoint as we do: restricted, and allowing the reviewed names."""

from collections.abc import Collection, Sequence
from pathlib import Path

from latencygui.worker.runtimes.torch.formats import allowed_names as reviewed

_SKIPPED = """\
class Skipped(torch.nn.Module):  # stands in for classes that the weights do not need
    def __init__(self, *arguments): vars(self)['arguments'] = arguments
    def __setstate__(self, state): vars(self).update(state if isinstance(state, dict) else {})
"""
_LOADED = ("torch.nn.", "torch._C.")  # by `import torch`
# The module to import and the expression, for the substitutes that are functions of ours.
_FUNCTIONS = {
    "defaultdict": ("collections", "lambda *factory: collections.OrderedDict()"),
    "deque": ("builtins", "lambda *items: []"),
    "scalar": ("numpy", "lambda kind, data: numpy.frombuffer(data, kind.arguments[0])[0].item()"),
}


def restricted_code(path: Path, names: Sequence[str], provided: Collection[str]) -> str:
    """Defines `checkpoint`. The `provided` names come from the user's file, `source`."""
    stand_ins = {name: _stand_in(name, name in provided) for name in names}
    modules = sorted({module for module, _ in stand_ins.values()} - {"builtins"} | {"sys"})
    lines = [f"import {module}\n" for module in modules if not module.startswith(_LOADED)]
    if any(code == "Skipped" for _, code in stand_ins.values()):
        lines.append(_SKIPPED)
    lines.append("torch.serialization.add_safe_globals([\n")
    lines += [f"    ({code}, {name!r}),\n" for name, (_, code) in stand_ins.items()]
    lines.append("])\n")
    lines.append(f"checkpoint = torch.load({str(path)!r}, map_location='cpu', weights_only=True)\n")
    return "".join(lines)


def _stand_in(name: str, is_provided: bool) -> tuple[str, str]:
    """A name from the file becomes code only once it has been found to be a real attribute."""
    module, _, attribute = name.rpartition(".")
    if is_provided:
        return "builtins", f"getattr(source, {attribute!r})"
    found = reviewed.substitute(name)
    if found is None:
        if not all(part.isidentifier() for part in name.split(".")):
            return "builtins", "Skipped"
        # Not by its dotted name: a function may hide its module, as `alexnet` does.
        return module, f"sys.modules[{module!r}].{attribute}"
    if not isinstance(found, type):
        return _FUNCTIONS.get(attribute, ("builtins", "Skipped"))
    if issubclass(found, reviewed.Placeholder):
        return "builtins", "Skipped"
    home = found.__module__.partition(".")[0]
    return home, f"{home}.{found.__name__}".removeprefix("builtins.")
