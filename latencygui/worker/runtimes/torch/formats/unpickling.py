"""Reads what torch.save or pickle.dump wrote, running the file's code only with consent."""

import contextlib
import io
import pickle
import sys
import tarfile
import traceback
import types
import warnings
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import _weights_only_unpickler, nn

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.failures import reported_as, require, summary
from latencygui.worker.runtimes.torch.formats import allowed_names as reviewed
from latencygui.worker.runtimes.torch.formats.detect_format import (
    Format,
    damaged_member,
    refusal,
    truncated,
)
from latencygui.worker.runtimes.torch.formats.pickle_rehearsal import NeedsTrust, rehearse
from latencygui.worker.runtimes.torch.formats.pickle_scan import LEGACY_PICKLES, Scan, scan_pickle
from latencygui.worker.runtimes.torch.formats.restricted_code import restricted_code
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.user_code import as_imported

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


@dataclass
class Content:
    value: Any
    code: str  # defines `checkpoint`
    steps: Steps
    is_exact: bool = True  # whether a module inside can be run as it came out
    settings: Any = None  # This is the metadata that a safetensors file has beside its tensors.


class PickleFile:
    def __init__(self, path: Path, file: BinaryIO, format: Format, request: ModelRequest) -> None:
        self._path, self._file, self._format, self._request = path, file, format, request
        self._scan = self._scanned()
        self.names = [name for name in self._scan.names if not reviewed.is_built_in(name)]

    def read(self, source: types.ModuleType | None = None, exactly: bool = False) -> Content:
        """`source` is the user's file, which supplies classes. `exactly` rules out stand-ins."""
        provided = self._provided_by(source)
        allowed = {name: provided.get(name) or self._reviewed(name) for name in self.names}
        foreign = [name for name, found in allowed.items() if found is None]
        # The old format stores a module's source code in a way that the safe reader refuses.
        is_old_module = self._format == "legacy" and any(map(_is_layer, allowed.values()))
        needs_all = foreign or exactly or is_old_module
        runs = (foreign or self.names) if needs_all else self._rehearsed()
        if needs_all or runs:
            runs = runs or ["a pickle that the safe reader does not understand"]
            require_consent(self._request, self._path, self._file, runs)
            return self._read_trusted(provided)
        with self._checked():
            value = self._read_safely([(found, name) for name, found in allowed.items()])
        skipped = [n for n in self.names if n not in provided and reviewed.substitute(n)]
        is_exact = self._scan.is_exact and reviewed.APPROXIMATED.isdisjoint(self.names)
        code = self._code(skipped, provided)
        return Content(value, code, self._safe_steps(code, provided), is_exact)

    def _safe_steps(self, code: str, provided: dict[str, Any]) -> Steps:
        """We run these ourselves, so they must allow the file no more than `read` has."""
        formats = frozenset([self._format])
        if not self._scan.is_native or self._format not in ("zip", "legacy"):
            return Steps(read=code, formats=formats, unrestricted=(self._path,))
        read = restricted_code(self._path, self.names, provided) if self.names else code
        return Steps(read=read, formats=formats)

    @staticmethod
    def _reviewed(name: str) -> Any:
        if name.startswith(("timm.", "torchvision.")):
            require(name.partition(".")[0], "This model")
        return reviewed.substitute(name) or reviewed.library_class(name)

    def _provided_by(self, source: types.ModuleType | None) -> dict[str, Any]:
        """Naming a .py file is consent to what it defines, wherever that was when saved."""
        provided = {}
        for name in self.names if source else ():
            found = getattr(source, name.rpartition(".")[2], None)
            home = getattr(found, "__module__", "")
            is_own = home == getattr(source, "__name__", None) and isinstance(found, type)
            is_wanted = name.startswith("__main__.") or self._reviewed(name) is None
            if is_wanted and (is_own or _is_layer(found)):
                provided[name] = found
        return provided

    def _scanned(self) -> Scan:
        self._file.seek(0)
        try:
            if self._format == "zip":
                with zipfile.ZipFile(self._file) as archive:
                    name = next(n for n in archive.namelist() if n.lower().endswith("/data.pkl"))
                    member = archive.getinfo(name)
                    if member.CRC == 0:  # saved without checksums
                        member.CRC = None  # type: ignore[assignment]
                    return scan_pickle(io.BytesIO(archive.read(member)))
            if self._format == "tar":
                with tarfile.open(fileobj=self._file) as old:
                    scan = scan_pickle(old.extractfile("pickle") or io.BytesIO())
                scan.names["the pickles of PyTorch's first, tar format"] = None
                return scan
            scan = Scan()
            for _ in range(LEGACY_PICKLES if self._format == "legacy" else 1):
                scan_pickle(self._file, scan)
            return scan
        except Exception as error:
            raise self._damaged(error) from error

    def _rehearsed(self) -> list[str]:
        """Name what the file would do that needs consent, if anything."""
        try:
            rehearse(self._file, reviewed.DICTS, is_bare=self._format == "pickle")
        except NeedsTrust as action:
            return [str(action)]
        except Exception as error:
            raise self._damaged(error) from error
        return []

    def _read_safely(self, allowed: list[tuple[Any, str]]) -> Any:
        self._file.seek(0)
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore")
            if self._format == "pickle":
                return _RewritingUnpickler(self._file).load()
            if self._scan.is_native:
                return torch.load(self._file, map_location="cpu", weights_only=True)
            return self._load_with(_RewritingUnpickler)

    def _read_trusted(self, provided: dict[str, Any]) -> Content:
        folders = self._import_folders()
        sys.path[:0] = folders
        skipped: list[str] = []

        class Tolerant(pickle.Unpickler):
            """A class that is not installed matters only if the model itself needs it."""

            def find_class(self, module: str, name: str) -> Any:
                full = f"{module}.{name}"
                if found := provided.get(full):
                    return found
                if full == "torch.storage._load_from_bytes" or full in reviewed.PATHS:
                    skipped.append(full)
                    return reviewed.substitute(full)
                if module != "__main__":
                    with contextlib.suppress(ImportError, AttributeError):
                        return super().find_class(module, name)
                skipped.append(full)
                return reviewed.placeholder(full)

        what, cure = f"Unpickling {self._path.name} failed", "Save its state_dict instead."
        self._file.seek(0)
        with reported_as("model-failed", what, cure), as_imported(self._path), self._checked(True):
            is_plain = self._format == "pickle"
            value = Tolerant(self._file).load() if is_plain else self._load_with(Tolerant)
        imports = f"import sys\nsys.path[:0] = {folders!r}\n"
        code = imports + self._code(skipped, provided)
        packages = {name.partition(".")[0] for name in self.names if name not in skipped}
        imports += "".join(f"import {name}\n" for name in sorted(packages) if _is_imported(name))
        read = self._code(skipped, provided)
        return Content(value, code, Steps(imports, read, formats=frozenset([self._format])))

    def _load_with(self, unpickler: Any) -> Any:
        def load(file: BinaryIO, **options: Any) -> Any:
            return unpickler(file, **options).load()

        pickles = types.SimpleNamespace(Unpickler=unpickler, load=load, __name__="pickle")
        return torch.load(self._file, "cpu", pickle_module=pickles, weights_only=False)

    def _import_folders(self) -> list[str]:
        """Checkpoints usually lie beside the code, or a few folders below it."""
        packages = {name.partition(".")[0] for name in self.names} - sys.modules.keys()
        return [
            str(folder)
            for folder in self._path.parents[:4]
            if any(
                (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))
                for name in packages
                if name.isidentifier()
            )
        ]

    @contextlib.contextmanager
    def _checked(self, is_trusted: bool = False) -> Iterator[None]:
        """Verifies the checksums on a second thread, while this one reads."""
        with ThreadPoolExecutor(1) as pool:
            check = pool.submit(damaged_member, self._path) if self._format == "zip" else None
            try:
                yield
            except Exception as error:
                if is_trusted and "unexpected EOF" not in str(error):
                    raise
                raise self._damaged(error) from error
            if check and check.exception() is None and (member := check.result()):
                cause = f"is damaged: the checksum of {member} is wrong"
                raise refusal(self._path, cause, "Download, copy or save it again.")

    def _damaged(self, error: BaseException) -> Failure:
        detail = traceback.format_exc()
        ends = ("EOF", "exhausted", "remain", "not enough data", "no newline")
        if isinstance(error, EOFError) or any(sign in str(error) for sign in ends):
            return truncated(self._path, detail)
        # torch's own advice, to switch safety off, would not help here.
        reason = error.__context__ if "weights_only" in str(error) and error.__context__ else error
        cause = f"is damaged, or holds something that cannot be read ({summary(reason)})"
        return refusal(self._path, cause, "Save the model's state_dict again.", detail)

    def _code(self, skipped: list[str], provided: dict[str, Any]) -> str:
        path = repr(str(self._path))
        skipped = sorted(set(skipped) - {"torch.storage._load_from_bytes"})
        lookup = _PROVIDED_CODE.format(names=sorted(provided)) if provided else ""
        is_custom = bool(skipped or provided)
        code = _SKIPPING_CODE.format(skipped=_unusable(skipped), provided=lookup) * is_custom
        if self._format == "pickle":
            unpickler = "Unpickler" if is_custom else "pickle.Unpickler"
            return f"import pickle\n{code}checkpoint = {unpickler}(open({path}, 'rb')).load()\n"
        is_plain = self._scan.is_native and not self.names and self._format != "tar"
        options = f"{'pickle_module=pickles, ' * is_custom}weights_only={is_plain}"
        return f"{code}checkpoint = torch.load({path}, map_location='cpu', {options})\n"


def _is_imported(package: str) -> bool:
    is_new = package not in ("torch", "builtins", "__main__", "source")
    return is_new and package.isidentifier() and package in sys.modules


def _unusable(names: list[str]) -> list[str]:
    """Of the classes that we replaced, those that another program may not have either."""
    own = "Windows" if sys.platform == "win32" else "Posix"
    present = ("argparse.", "builtins.", "collections.", "numpy.", "torch.", "types.", "typing.")
    return [name for name in names if not name.startswith((*present, f"pathlib.{own}"))]


class _RewritingUnpickler(_weights_only_unpickler.Unpickler):
    """torch's safe unpickler, given a pickle of any protocol."""

    def __init__(self, file: BinaryIO, **options: Any) -> None:
        super().__init__(io.BytesIO(scan_pickle(file).rewritten), **options)


def _is_layer(found: Any) -> bool:
    is_module = isinstance(found, type) and issubclass(found, nn.Module)
    return is_module and not issubclass(found, reviewed.Placeholder)
