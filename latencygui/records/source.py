"""Parses the text of a MODEL or an --arch."""

# ruff: noqa: PTH111, PTH113  (Path raises for an unknown ~user, and for a name that is too long)

from __future__ import annotations

import ast
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest

Kind = Literal["path", "code", "hf", "torchvision", "timm", "demo", "live"]

LIBRARIES = ("torchvision", "timm")

_CODE = re.compile(r"(.+?\.py)(?::([^/\\(]*(?:\(.*)?))?", re.DOTALL | re.IGNORECASE)
# The quotes enclose the whole text, or only the file of FILE.py:NAME.
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1(:.*?)?\s*""", re.DOTALL)


@dataclass(frozen=True)
class Source:
    """Holds a parsed MODEL. `str` gives its text back, without the quotes of a pasted path."""

    kind: Kind
    path: str = ""  # This is the checkpoint, folder, recording or .py file, as it was typed.
    name: str = ""  # This follows the colon, and includes any arguments.

    def __str__(self) -> str:
        return self.path + self.after_path

    @property
    def after_path(self) -> str:
        """Returns `:NAME` for code, and the whole text where there is no path."""
        if self.kind in ("path", "code", "live"):
            return f":{self.name}" if self.kind == "code" and self.name else self.name
        return f"{self.kind}:{self.name}"

    @property
    def file(self) -> Path | None:
        """Returns the file or folder that is named, which need not exist."""
        return Path(os.path.expanduser(self.path)) if self.path else None

    @property
    def is_checkpoint(self) -> bool:
        """Tells whether --arch and --weights apply. A recording's path counts too."""
        return self.kind in ("path", "hf")

    @property
    def line(self) -> int | None:
        """Returns the number of a `FILE.py:LINE`, and None for any other source."""
        is_line = self.kind == "code" and re.fullmatch(r"\s*[0-9]{1,18}\s*", self.name)
        return int(self.name) if is_line else None

    def title(self, parts: int = 1) -> str:
        """Shortens the path to its last `parts`, whichever system's slashes it has."""
        return "/".join(re.split(r"[/\\]", self.path.rstrip("/\\"))[-parts:]) + self.after_path

    def absolute(self, folder: str | Path | None = None) -> Source:
        """Anchors a relative path in `folder`, which is the current one by default."""
        if self.file is None:
            return self
        return replace(self, path=str(Path(folder or "", self.file).absolute()))


def parse_source(text: str) -> Source:
    """Parses a MODEL. It never raises: whatever has no other form is a path."""
    scheme, colon, name = text.partition(":")
    if text == LIVE_SOURCE:
        return Source("live", name=text)
    if colon and scheme in ("hf", "demo", *LIBRARIES):
        return Source(cast(Kind, scheme), name=name)
    # A file's own name may have quotes or `.py:` in it.
    is_file = os.path.isfile(os.path.expanduser(text))
    if not is_file and (bare := unquoted(text)) != text:
        return parse_source(bare)
    code = _CODE.fullmatch(text)
    if code and not (is_file and code[2] is not None):
        return Source("code", code[1], code[2] or "")
    return Source("path", text)


def names_line(text: str) -> bool:
    """Tells whether a MODEL is a `FILE.py:LINE`."""
    return parse_source(text).line is not None


def parse_arch(text: str) -> Source:
    """Parses an --arch, where a bare name is torchvision's. Other forms raise `Failure`."""
    source = parse_source(text)
    if source.kind == "path" and not re.search(r"[:/\\]", source.path):
        return Source("torchvision", name=source.path)
    if source.kind not in ("code", *LIBRARIES) or source.line is not None:
        cure = "Write torchvision:NAME, timm:NAME or FILE.py:NAME."
        raise Failure("usage", f"{text!r} does not name an architecture. {cure}")
    return source


def absolute_request(request: ModelRequest, folder: str | Path | None = None) -> ModelRequest:
    """Anchors the paths of a MODEL and its --arch, so that `os.chdir` cannot move them."""
    arch = parse_source(request.arch or "")
    return replace(
        request,
        source=str(parse_source(request.source).absolute(folder)),
        arch=str(arch.absolute(folder)) if arch.kind == "code" else request.arch,
    )


def unquoted(text: str) -> str:
    """Takes the quotes off a pasted path, as Windows' "Copy as path" gives it."""
    quoted = _QUOTED.fullmatch(text)
    return quoted[2] + (quoted[3] or "") if quoted else text


@dataclass(frozen=True)
class NamedCall:
    """Holds the `NAME` or `NAME(literal, key=literal)` that follows a MODEL's colon."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_call: bool = False

    @property
    def arguments_code(self) -> str:
        keywords = (f"{key}={value!r}" for key, value in self.kwargs.items())
        return ", ".join([*map(repr, self.args), *keywords])

    def __str__(self) -> str:
        return f"{self.name}({self.arguments_code})" if self.args or self.kwargs else self.name


def parse_named_call(text: str) -> NamedCall:
    name, bracket, rest = text.strip().partition("(")
    if not bracket:
        return NamedCall(name)
    try:
        call = ast.parse(f"f({rest}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError("not one call")
        if any(item.arg is None for item in call.keywords):
            raise ValueError("unpacked keywords")
        args = tuple(ast.literal_eval(item) for item in call.args)
        kwargs = {str(item.arg): ast.literal_eval(item.value) for item in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise Failure(
            "usage",
            f"Cannot read the arguments in {text!r}. They must be literals, as in "
            "UNet(3, classes=21); for anything else, write a function that builds the model.",
        ) from error
    return NamedCall(name.strip(), args, kwargs, is_call=True)
