"""Writes source text that reads a pickle as we did, for the user to see and a cold start to run."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from latencygui.worker.runtimes.torch.formats.pickles import allowed_names as reviewed

_SKIPPING_CODE = """\
import pickle, types
class Skipped(torch.nn.Module):  # stands in for classes that the weights do not need
    def __init__(self, *arguments): pass
    def __setstate__(self, state): vars(self).update(state if isinstance(state, dict) else {{}})
    def __setitem__(self, key, value): vars(self)[key] = value
    def __getitem__(self, key): return vars(self)[key]
    def extend(self, items): pass
class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if f'{{module}}.{{name}}' in {skipped!r}:
            return Skipped
        {provided}return super().find_class(module, name)
pickles = types.SimpleNamespace(Unpickler=Unpickler, load=pickle.load, __name__='pickle')
"""
_PROVIDED_CODE = """\
if f'{{module}}.{{name}}' in {names!r}:
            return getattr(source, name)
        """
_SKIPPED = """\
class Skipped(torch.nn.Module):  # stands in for classes that the weights do not need
    def __init__(self, *arguments): vars(self)['arguments'] = arguments
    def __setstate__(self, state): vars(self).update(state if isinstance(state, dict) else {})
"""
_LOADED = ("torch.nn.", "torch._C.")  # `import torch` loads these.
# Each substitute that is a function of ours has the module to import and an expression here.
_FUNCTIONS = {
    "defaultdict": ("collections", "lambda *factory: collections.OrderedDict()"),
    "deque": ("builtins", "lambda *items: []"),
    "scalar": ("numpy", "lambda kind, data: numpy.frombuffer(data, kind.arguments[0])[0].item()"),
}


def ordinary_code(
    path: Path, format: str, skipped: Collection[str], provided: Collection[str], is_plain: bool
) -> str:
    """Returns code that defines `checkpoint`, without restriction unless the file `is_plain`.

    The `skipped` names get a stand-in, and the `provided` ones come from the user's `source`.
    """
    skipped = sorted(set(skipped) - {"torch.storage._load_from_bytes"})
    code = ""
    if skipped or provided:
        lookup = _PROVIDED_CODE.format(names=sorted(provided)) if provided else ""
        code = _SKIPPING_CODE.format(skipped=_unusable(skipped), provided=lookup)
    if format == "pickle":
        unpickler = "Unpickler" if code else "pickle.Unpickler"
        return f"import pickle\n{code}checkpoint = {unpickler}(open({str(path)!r}, 'rb')).load()\n"
    options = f"{'pickle_module=pickles, ' if code else ''}weights_only={is_plain}"
    return f"{code}checkpoint = torch.load({str(path)!r}, map_location='cpu', {options})\n"


def _unusable(names: list[str]) -> list[str]:
    """Picks, of the classes that we replaced, those that another program may not have either."""
    own = "Windows" if sys.platform == "win32" else "Posix"
    present = ("argparse.", "builtins.", "collections.", "numpy.", "torch.", "types.", "typing.")
    return [name for name in names if not name.startswith((*present, f"pathlib.{own}"))]


def restricted_code(path: Path, names: Sequence[str], provided: Collection[str]) -> str:
    """Returns code that defines `checkpoint`, and allows the file only the reviewed names."""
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
    """Returns the module to import and the expression for a name from the file."""
    # A name becomes code only once it has been found to be a real attribute.
    module, _, attribute = name.rpartition(".")
    if is_provided:
        return "builtins", f"getattr(source, {attribute!r})"
    found = reviewed.substitute(name)
    if found is None:
        if not all(part.isidentifier() for part in name.split(".")):
            return "builtins", "Skipped"
        # Its dotted name may not reach it, since a function can hide its module, as `alexnet` does.
        return module, f"sys.modules[{module!r}].{attribute}"
    if not isinstance(found, type):
        return _FUNCTIONS.get(attribute, ("builtins", "Skipped"))
    if issubclass(found, reviewed.Placeholder):
        return "builtins", "Skipped"
    home = found.__module__.partition(".")[0]
    return home, f"{home}.{found.__name__}".removeprefix("builtins.")
