"""Reads protobuf's wire format without copying, so that an ONNX file needs no `onnx` package."""

from __future__ import annotations

import mmap
from collections import defaultdict

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Damaged(Exception):
    """Says that the bytes end too early, or are no protobuf."""


class Message:
    """Holds the fields of one message, by their numbers."""

    def __init__(self, data: bytes | mmap.mmap, span: range) -> None:
        self._data = data
        self._fields: defaultdict[int, list[int | range]] = defaultdict(list)
        at = span.start
        while at < span.stop:
            key, at = self._varint(at, span.stop)
            number, kind = divmod(key, 8)
            if kind == _VARINT:
                value, at = self._varint(at, span.stop)
                self._fields[number].append(value)
            elif kind == _DELIMITED:
                size, at = self._varint(at, span.stop)
                self._fields[number].append(range(at, at + size))
                at += size
            elif kind in _FIXED_BYTES:
                at += _FIXED_BYTES[kind]
            else:
                raise Damaged
            if at > span.stop or not number:
                raise Damaged

    def messages(self, number: int) -> list[Message]:
        return [Message(self._data, span) for span in self._spans(number)]

    def message(self, number: int) -> Message | None:
        return next(reversed(self.messages(number)), None)

    def texts(self, number: int) -> list[str]:
        parts = (self._data[span.start : span.stop] for span in self._spans(number))
        return [part.decode(errors="replace") for part in parts]

    def text(self, number: int) -> str:
        return next(reversed(self.texts(number)), "")

    def integers(self, number: int) -> list[int]:
        """Returns a repeated integer, whether it is packed or not."""
        found = []
        for value in self._fields[number]:
            if isinstance(value, int):
                found.append(value)
                continue
            at = value.start
            while at < value.stop:
                item, at = self._varint(at, value.stop)
                found.append(item)
        return [item - 2**64 if item >= 2**63 else item for item in found]

    def integer(self, number: int) -> int | None:
        return next(reversed(self.integers(number)), None)

    def _spans(self, number: int) -> list[range]:
        return [each for each in self._fields[number] if isinstance(each, range)]

    def _varint(self, start: int, stop: int) -> tuple[int, int]:
        value = 0
        for place, byte in enumerate(self._data[start : min(stop, start + 10)]):
            value |= (byte & 127) << (7 * place)
            if byte < 128:
                return value, start + place + 1
        raise Damaged
