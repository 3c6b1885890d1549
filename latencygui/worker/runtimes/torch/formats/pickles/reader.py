"""Unpickles a file with torch's safe reader where that can do it, and else only with consent."""

import contextlib
import io
import pickle
import sys
import tarfile
import traceback
import types
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import _weights_only_unpickler, nn

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch import failures
from latencygui.worker.runtimes.torch.formats.files import Content, WeightsReader
from latencygui.worker.runtimes.torch.formats.pickles import allowed_names as reviewed
from latencygui.worker.runtimes.torch.formats.pickles import reading_code
from latencygui.worker.runtimes.torch.formats.pickles.rehearsal import NeedsTrust, rehearse
from latencygui.worker.runtimes.torch.formats.pickles.scan import LEGACY_PICKLES, Scan, scan_pickle
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.user_code import as_imported


class PickleReader(WeightsReader):
    def __init__(self, path: Path, file: BinaryIO, format: str, request: ModelRequest) -> None:
        super().__init__(path, file, format, request)
        self._scan = self._scan_file()
        self.names = [name for name in self._scan.names if not reviewed.is_built_in(name)]

    def read(self, source: types.ModuleType | None = None, exactly: bool = False) -> Content:
        provided = self._provided_by(source)
        allowed = {name: provided.get(name) or _reviewed_object(name) for name in self.names}
        foreign = [name for name, found in allowed.items() if found is None]
        # The old format stores a module's source code in a way that the safe reader refuses.
        is_old_module = self.format == "legacy" and any(map(_is_layer, allowed.values()))
        needs_all = foreign or exactly or is_old_module
        runs = (foreign or self.names) if needs_all else self._rehearse()
        if needs_all or runs:
            runs = runs or ["a pickle that the safe reader does not understand"]
            require_consent(self.request, self.path, self.file, runs)
            return self._read_trusted(provided)
        with self._damage_checked():
            value = self._read_safely([(found, name) for name, found in allowed.items()])
        skipped = [n for n in self.names if n not in provided and reviewed.substitute(n)]
        is_exact = self._scan.is_exact and reviewed.APPROXIMATED.isdisjoint(self.names)
        code = self._code(skipped, provided)
        return Content(value, code, self._safe_steps(code, provided), is_exact)

    def _safe_steps(self, code: str, provided: dict[str, Any]) -> Steps:
        """Returns steps that allow the file no more than `read` has, as we run them ourselves."""
        formats = frozenset([self.format])
        if not self._scan.is_native or self.format not in ("zip", "legacy"):
            return Steps(read=code, formats=formats, unrestricted=(self.path,))
        read = reading_code.restricted_code(self.path, self.names, provided) if self.names else code
        return Steps(read=read, formats=formats)

    def _provided_by(self, source: types.ModuleType | None) -> dict[str, Any]:
        """Finds the names that the user's file supplies, wherever they were when saved."""
        # Naming a .py file is consent to what it defines.
        provided = {}
        for name in self.names if source else ():
            found = getattr(source, name.rpartition(".")[2], None)
            home = getattr(found, "__module__", "")
            is_own = home == getattr(source, "__name__", None) and isinstance(found, type)
            is_wanted = name.startswith("__main__.") or _reviewed_object(name) is None
            if is_wanted and (is_own or _is_layer(found)):
                provided[name] = found
        return provided

    def _scan_file(self) -> Scan:
        self.file.seek(0)
        try:
            if self.format == "zip":
                with zipfile.ZipFile(self.file) as archive:
                    name = next(n for n in archive.namelist() if n.lower().endswith("/data.pkl"))
                    member = archive.getinfo(name)
                    if member.CRC == 0:  # It was saved without checksums.
                        member.CRC = None  # type: ignore[assignment]
                    return scan_pickle(io.BytesIO(archive.read(member)))
            if self.format == "tar":
                with tarfile.open(fileobj=self.file) as old:
                    scan = scan_pickle(old.extractfile("pickle") or io.BytesIO())
                scan.names["the pickles of PyTorch's first, tar format"] = None
                return scan
            scan = Scan()
            for _ in range(LEGACY_PICKLES if self.format == "legacy" else 1):
                scan_pickle(self.file, scan)
            return scan
        except Exception as error:
            raise self._damaged(error) from error

    def _rehearse(self) -> list[str]:
        """Names what the file would do that needs consent, if anything."""
        try:
            rehearse(self.file, reviewed.DICTS, is_bare=self.format == "pickle")
        except NeedsTrust as action:
            return [str(action)]
        except Exception as error:
            raise self._damaged(error) from error
        return []

    def _read_safely(self, allowed: list[tuple[Any, str]]) -> Any:
        self.file.seek(0)
        with torch.serialization.safe_globals(allowed), failures.no_warnings():  # type: ignore[arg-type]
            if self.format == "pickle":
                return _RewritingUnpickler(self.file).load()
            if self._scan.is_native:
                return torch.load(self.file, map_location="cpu", weights_only=True)
            return self._load_with(_RewritingUnpickler)

    def _read_trusted(self, provided: dict[str, Any]) -> Content:
        folders = self._import_folders()
        sys.path[:0] = folders
        skipped: list[str] = []

        class Tolerant(pickle.Unpickler):
            """Stands in for a missing class, which matters only if the model itself needs it."""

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

        what, cure = f"Unpickling {self.path.name} failed", "Save its state_dict instead."
        self.file.seek(0)
        reported = failures.reported_as("model-failed", what, cure)
        with reported, as_imported(self.path), self._damage_checked(is_trusted=True):
            is_bare = self.format == "pickle"
            value = Tolerant(self.file).load() if is_bare else self._load_with(Tolerant)
        search_path = f"import sys\nsys.path[:0] = {folders!r}\n"
        packages = {name.partition(".")[0] for name in self.names if name not in skipped}
        imports = "".join(f"import {name}\n" for name in sorted(packages) if _is_imported(name))
        code = self._code(skipped, provided)
        steps = Steps(search_path + imports, code, formats=frozenset([self.format]))
        return Content(value, search_path + code, steps)

    def _load_with(self, unpickler: Any) -> Any:
        def load(file: BinaryIO, **options: Any) -> Any:
            return unpickler(file, **options).load()

        pickles = types.SimpleNamespace(Unpickler=unpickler, load=load, __name__="pickle")
        return torch.load(self.file, "cpu", pickle_module=pickles, weights_only=False)

    def _import_folders(self) -> list[str]:
        """Finds the pickle's packages, which usually lie beside it or a few folders above."""
        packages = {name.partition(".")[0] for name in self.names} - sys.modules.keys()
        return [
            str(folder)
            for folder in self.path.parents[:4]
            if any(
                (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))
                for name in packages
                if name.isidentifier()
            )
        ]

    @contextlib.contextmanager
    def _damage_checked(self, is_trusted: bool = False) -> Iterator[None]:
        """Verifies the checksums on a second thread, while this one reads."""
        with ThreadPoolExecutor(1) as pool:
            check = pool.submit(_damaged_member, self.path) if self.format == "zip" else None
            try:
                yield
            except Exception as error:
                if is_trusted and "unexpected EOF" not in str(error):
                    raise
                raise self._damaged(error) from error
            if check and check.exception() is None and (member := check.result()):
                cause = f"is damaged: the checksum of {member} is wrong"
                raise failures.refusal(self.path, cause, failures.GET_AGAIN)

    def _damaged(self, error: BaseException) -> Failure:
        detail = traceback.format_exc()
        ends = ("EOF", "exhausted", "remain", "not enough data", "no newline")
        if isinstance(error, EOFError) or any(sign in str(error) for sign in ends):
            return failures.truncated(self.path, detail)
        # torch's own advice, to switch safety off, would not help here.
        reason = error.__context__ if "weights_only" in str(error) and error.__context__ else error
        cause = f"is damaged, or holds something that cannot be read ({failures.as_clause(reason)})"
        return failures.refusal(self.path, cause, "Save the model's state_dict again.", detail)

    def _code(self, skipped: list[str], provided: dict[str, Any]) -> str:
        is_plain = self._scan.is_native and not self.names and self.format != "tar"
        return reading_code.ordinary_code(self.path, self.format, skipped, provided, is_plain)


def _reviewed_object(name: str) -> Any:
    if name.startswith(("timm.", "torchvision.")):
        failures.require(name.partition(".")[0], "This model")
    return reviewed.substitute(name) or reviewed.library_class(name)


def _damaged_member(path: Path) -> str | None:
    """Names the first part of a zip archive that fails its checksum, which torch ignores."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.CRC == 0:  # It was saved without checksums.
                continue
            try:
                with archive.open(member) as part:
                    while part.read(2**20):
                        pass
            except (zipfile.BadZipFile, zlib.error, EOFError):
                return member.filename
    return None


def _is_imported(package: str) -> bool:
    is_new = package not in ("torch", "builtins", "__main__", "source")
    return is_new and package.isidentifier() and package in sys.modules


class _RewritingUnpickler(_weights_only_unpickler.Unpickler):
    """Gives torch's safe unpickler a pickle of any protocol."""

    def __init__(self, file: BinaryIO, **options: Any) -> None:
        super().__init__(io.BytesIO(scan_pickle(file).rewritten), **options)


def _is_layer(found: Any) -> bool:
    is_module = isinstance(found, type) and issubclass(found, nn.Module)
    return is_module and not issubclass(found, reviewed.Placeholder)
