"""Reads a pickle's instructions without following them.

torch's safe unpickler knows protocol 2 only. Newer pickles are rewritten into it here, so that
the same unpickler guards them.
"""

# ruff: noqa: SIM905  (long lists of names read better as words)

import _compat_pickle
import pickle
import pickletools
import struct
from dataclasses import dataclass, field
from typing import IO, Any

_PLAIN = frozenset(
    "APPEND APPENDS BINPERSID BUILD EMPTY_DICT EMPTY_LIST EMPTY_SET EMPTY_TUPLE MARK NEWFALSE "
    "NEWOBJ NEWTRUE NONE REDUCE SETITEM SETITEMS STOP TUPLE TUPLE1 TUPLE2 TUPLE3".split()
)
_NATIVE = _PLAIN | frozenset(
    "BINFLOAT BINGET BININT BININT1 BININT2 BINPUT BINUNICODE GLOBAL LONG1 LONG_BINGET "
    "LONG_BINPUT PROTO SHORT_BINSTRING".split()
)
_NUMBERS = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "INT", "LONG")
_TEXTS = ("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "SHORT_BINSTRING", "BINSTRING")
_BYTES = ("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8")
_LONGEST_NAME = 256
MAX_INSTRUCTIONS = 20_000_000
LEGACY_PICKLES = 5  # magic number, version, system, content, storage keys


@dataclass
class Scan:
    names: dict[str, None] = field(default_factory=dict)  # `module.name`, in order of appearance
    is_native: bool = True  # torch's safe unpickler reads it as it is
    is_readable: bool = True  # or after rewriting
    is_exact: bool = True  # rewriting changes no value; sets become tuples
    rewritten: bytes = b""


def scan_pickle(file: IO[bytes], scan: Scan | None = None) -> Scan:
    """Reads one pickle, up to its end. Raises ValueError if it is damaged."""
    scan = scan or Scan()
    out: list[bytes] = []
    texts: list[str] = []  # the short strings on top of the stack, one for each last item of `out`
    memo: dict[int, str | None] = {}
    for count, (instruction, argument, _) in enumerate(pickletools.genops(file)):
        if count > MAX_INSTRUCTIONS:
            raise ValueError(f"it has more than {MAX_INSTRUCTIONS:,} instructions, the limit")
        op: str = instruction.name
        value: Any = argument
        scan.is_native &= op in _NATIVE
        if op in ("FRAME", "PROTO"):
            continue
        if op in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            slot = len(memo) if op == "MEMOIZE" else value
            # Short strings are written out again at each use, as STACK_GLOBAL may erase them.
            memo[slot] = texts[-1] if texts else None
            out += [] if texts else [pickle.LONG_BINPUT + struct.pack("<I", slot)]
            continue
        if op in ("BINGET", "LONG_BINGET") and memo.get(value) is not None:
            op, value = "BINUNICODE", memo[value]
        if op in _TEXTS and len(value) <= _LONGEST_NAME:
            texts.append(value)
            out.append(_text(value))
            continue
        if op == "STACK_GLOBAL" and len(texts) >= 2:
            del out[-2:]
            out.append(_global(texts[-2], texts[-1], scan))
        else:
            out.append(_rewrite(op, instruction.code, value, scan))
        texts = []
    scan.rewritten = pickle.PROTO + b"\x02" + b"".join(out)
    return scan


def _rewrite(op: str, code: str, value: Any, scan: Scan) -> bytes:
    if op in _PLAIN:
        return code.encode("latin-1")
    if op in _NUMBERS:
        return pickle.dumps(value, 2)[2:-1]
    if op in _TEXTS:
        return _text(value)
    if op in _BYTES:
        arguments = _text(value.decode("latin-1")) + _text("latin1") + pickle.TUPLE2
        return b"c_codecs\nencode\n" + arguments + pickle.REDUCE
    if op in ("BINGET", "LONG_BINGET"):
        return pickle.LONG_BINGET + struct.pack("<I", value)
    if op in ("ADDITEMS", "FROZENSET"):
        scan.is_exact = False
        return pickle.TUPLE + (pickle.TUPLE2 if op == "ADDITEMS" else b"")
    if op in ("GLOBAL", "INST"):
        module, _, name = value.partition(" ")
        scan.is_readable &= op == "GLOBAL"
        return _global(module, name, scan)
    if op == "STACK_GLOBAL" or op.startswith("EXT"):
        scan.names["a function whose name the file computes"] = None
    scan.is_readable = False
    return b""


def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogatepass")
    return pickle.BINUNICODE + struct.pack("<I", len(data)) + data


def _global(module: str, name: str, scan: Scan) -> bytes:
    renamed = (_compat_pickle.IMPORT_MAPPING.get(module, module), name)  # Protocol 2 has old names.
    module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
    scan.names[f"{module}.{name}"] = None
    scan.is_readable &= "\n" not in module + name
    return pickle.GLOBAL + f"{module}\n{name}\n".encode(errors="replace")
