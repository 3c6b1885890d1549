"""Rehearses a pickle with inert objects, so that it cannot reach the holes in torch's unpickler.

Before 2.10, `weights_only` let a file assign to a tensor's elements, claim more bytes for a
storage than its record holds, and have a tensor printed in an error (CVE-2026-24747). The tar
format gets round the restrictions altogether (CVE-2025-32434). An ordinary file does none of it.
"""

import contextlib
import io
import pickle
import tarfile
from collections.abc import Collection
from typing import IO, Any

import torch

from latencygui.worker.runtimes.torch.formats.pickles.scan import LEGACY_PICKLES, scan_pickle

_DICTS = ("collections.OrderedDict", "collections.Counter")


class NeedsTrust(Exception):
    """Names what the file would do, as the prompt for consent lists it."""


def load_tensors(file: IO[bytes]) -> Any:
    """Reads a file that holds only what `weights_only` allows by default."""
    rehearse(file)
    return torch.load(file, map_location="cpu", weights_only=True)


def rehearse(file: IO[bytes], dicts: Collection[str] = (), is_bare: bool = False) -> None:
    """Raises `NeedsTrust` for a file that is not ordinary, and another error for a damaged one.

    `dicts` names further classes that are read as dicts. A bare pickle is not from `torch.save`.
    """
    file.seek(0)
    is_zip = file.read(4) == b"PK\x03\x04"
    file.seek(0)
    if is_zip:
        # This is torch's own reader, since a zip can show another directory to Python's.
        archive: Any = torch._C.PyTorchFileReader(file)  # type: ignore[arg-type]
        if "constants.pkl" in archive.get_all_records():
            raise NeedsTrust("a TorchScript program")
        _Rehearsal(io.BytesIO(archive.get_record("data.pkl")), dicts, archive).load()
    else:
        # torch.load tries a file as a tar first, however it starts.
        with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:"):
            raise NeedsTrust("the pickles of PyTorch's first, tar format")
        file.seek(0)
        for _ in range(1 if is_bare else LEGACY_PICKLES):
            _Rehearsal(file, dicts).load()
    file.seek(0)


class _Inert:
    """Stands for whatever a name in the pickle is, and for what calling that gives."""

    pickled_name = ""
    is_dict = False

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    append = extend

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.is_dict:
            raise NeedsTrust(f"an assignment into what {self.pickled_name} gives")


class _Rehearsal(pickle._Unpickler):
    """Uses Python's slower unpickler, since a file can make the other one allocate a huge memo."""

    def __init__(self, file: IO[bytes], dicts: Collection[str], archive: Any = None) -> None:
        scan = scan_pickle(file)
        if not scan.is_readable:
            raise NeedsTrust("a pickle that the safe reader does not understand")
        super().__init__(io.BytesIO(scan.rewritten))
        self._dicts, self._archive = {*_DICTS, *dicts}, archive

    def find_class(self, module: str, name: str) -> type[_Inert]:
        full = f"{module}.{name}"
        if module in ("torch.sparse", "torch.cuda.sparse"):  # Older versions trust their indices.
            raise NeedsTrust(full)
        return type("Inert", (_Inert,), {"pickled_name": full, "is_dict": full in self._dicts})

    def persistent_load(self, saved: Any) -> _Inert:
        match saved:
            case ("storage", type() as kind, str(key), str(), int(count), *_) if key.isascii():
                if self._archive and not 0 <= count * _item_size(kind) <= self._record_size(key):
                    raise ValueError(f"storage {key} is shorter than its description")
                return self.find_class("torch", "Storage")()
        raise NeedsTrust("a reference to something other than a storage")

    def _record_size(self, key: str) -> int:
        if hasattr(self._archive, "get_record_size"):  # torch 2.6 lacks it.
            return int(self._archive.get_record_size(f"data/{key}"))
        return len(self._archive.get_record(f"data/{key}"))


def _item_size(kind: Any) -> int:
    storage = torch._weights_only_unpickler._get_allowed_globals()[kind.pickled_name]
    return 1 if storage is torch.UntypedStorage else int(storage.dtype.itemsize)
