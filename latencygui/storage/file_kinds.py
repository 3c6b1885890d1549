"""Lists the kinds of file that we write, and how to recognise an older file of each kind."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FileKind:
    name: str
    start: bytes  # This pattern matches the beginning of a file that we wrote.
    suffixes: tuple[str, ...] = ()  # Text under such a name counts too, whoever wrote it.

    def may_replace(self, path: Path) -> bool:
        """Tells whether the existing file is empty or of this kind."""
        with path.open("rb") as file:
            start = file.read(1024)
        is_named_so = path.suffix.lower() in self.suffixes and b"\0" not in start
        return not start or is_named_so or re.match(self.start, start, re.DOTALL) is not None


RECORDING = FileKind("a recording", rb"SQLite format 3\0.{52}LTCY")
CSV = FileKind("a CSV file", rb"(\xef\xbb\xbf)?\w+([,;]\w+){4,}\r\n", (".csv",))
HTML = FileKind("an HTML page", rb"<!DOCTYPE html>", (".html", ".htm"))
PNG = FileKind("a PNG picture", rb"\x89PNG")
SVG = FileKind("an SVG picture", rb"<\?xml[^>]*>\s*<svg", (".svg",))
