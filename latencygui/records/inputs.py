"""Parses model inputs as people type them: `1x3x224x224`, `ids=1,128:int64`, `photo.jpg`."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from latencygui.records.errors import Failure
from latencygui.records.source import unquoted

MAX_ELEMENTS = 2**31  # 8 GiB of float32
MAX_DIMENSIONS = 12
MAX_CHARACTERS = 4096

FLOATING_DTYPES = ("float32", "float16", "bfloat16", "float64")
INTEGER_DTYPES = ("int64", "int32", "int16", "int8", "uint8")
DTYPES = (*FLOATING_DTYPES, *INTEGER_DTYPES, "bool", "complex64", "complex128")
_DTYPE_ALIASES = {
    **dict.fromkeys(("float", "fp32", "f32"), "float32"),
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("long", "int", "i64"), "int64"),
    "bf16": "bfloat16",
}

TENSOR_SUFFIXES = (".npy", ".npz", ".pt", ".pth")
TEXT_SUFFIXES, SOUND_SUFFIXES = (".txt", ".md"), (".wav",)
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm")
_SUFFIXES = TENSOR_SUFFIXES + IMAGE_SUFFIXES + TEXT_SUFFIXES + SOUND_SUFFIXES
_OTHER_SOUNDS = (".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac")

_CONSTANTS = {"True": True, "False": False, "None": None}
_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(.*)", re.DOTALL)
_FILE = re.compile(
    "(.+(?:{}))(?::([\\w.]+))?".format("|".join(map(re.escape, _SUFFIXES))),
    re.IGNORECASE | re.DOTALL,
)
_OTHER_FILE = re.compile(r"(?:.*[/\\])?[^:]*(\.[A-Za-z][A-Za-z0-9]{0,11})", re.DOTALL)
_NUMBER = re.compile(r"int\((-?[0-9]{1,18})\)|float\((-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]{1,2})?)\)")
_SPEC = re.compile(r'(?:"[^"]*"|[^;])+')  # A quoted path may hold a semicolon.
_TIMES_SIGN = re.compile(r"[xX×*]")
_SEPARATOR = re.compile(r"\s*[xX×*,]\s*|\s+")


@dataclass(frozen=True)
class InputSpec:
    """Describes one argument of the model. A `name` makes it a keyword argument."""

    kind: Literal["tensor", "list", "file", "value"] = "tensor"
    name: str | None = None
    shapes: tuple[tuple[int, ...], ...] = ()  # one for a tensor, one for each item of a list
    dtype: str | None = None
    below: int | None = None  # integers are drawn from 0 up to, and without, this
    path: str | None = None
    value: bool | int | float | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0] if self.shapes else ()

    def __str__(self) -> str:
        if self.kind == "value":
            is_number = type(self.value) in (int, float)
            text = f"{type(self.value).__name__}({self.value})" if is_number else str(self.value)
        elif self.kind == "file":
            text = str(self.path)
        elif self.kind == "list":
            text = f"[{', '.join(map(format_shape, self.shapes))}]"
        else:
            text = format_shape(self.shape)
        text = ":".join(str(part) for part in (text, self.dtype, self.below) if part)
        return f"{self.name}={text}" if self.name else text


def format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "()"


def split_inputs(line: str) -> tuple[str, ...]:
    """Splits the text of an edit box into input specs, at its semicolons."""
    return tuple(part.strip() for part in _SPEC.findall(line) if part.strip())


def parse_input(text: str) -> InputSpec:
    """Parses one input spec. It reads no file, so a path may still turn out to be wrong."""
    if len(text) > MAX_CHARACTERS:
        raise _cannot_read(text, f"it is longer than {MAX_CHARACTERS} characters")
    name, body = None, unquoted(text).strip()
    if named := _NAME.fullmatch(body):
        name, body = named[1], unquoted(named[2])
    if body in _CONSTANTS:
        return InputSpec("value", name, value=_CONSTANTS[body])
    if number := _NUMBER.fullmatch(body):
        return InputSpec("value", name, value=int(number[1]) if number[1] else float(number[2]))
    if file := _FILE.fullmatch(body):
        return InputSpec("file", name, dtype=file[2] and _parse_dtype(file[2], text), path=file[1])
    if other := _OTHER_FILE.fullmatch(body):
        if other[1].lower() in _OTHER_SOUNDS:
            cure = "Convert it, as with: ffmpeg -i FILE -c:a pcm_s16le sound.wav"
            raise Failure("usage", f"The input {_quoted(text)} is sound, but not a WAV. {cure}")
        raise _cannot_read(text, f"a {other[1]} file is not among those that are read")

    if re.search(r";|[\s,][A-Za-z_]\w*\s*=", body):
        cure = "Give each its own --input; in the window, put semicolons between them."
        raise Failure("usage", f"{_quoted(text)} holds several inputs. {cure}")
    sizes, *options = (part.strip() for part in body.split(":"))
    is_list = sizes.startswith("[") and sizes.endswith("]") and bool(_TIMES_SIGN.search(sizes))
    items = sizes[1:-1].split(",") if is_list else [sizes]
    shapes = tuple(_parse_shape(item, text) for item in items)
    if (elements := sum(map(math.prod, shapes))) > MAX_ELEMENTS:
        raise Failure(
            "usage",
            f"The input {_quoted(text)} has {elements:,} elements, and the limit is "
            f"{MAX_ELEMENTS:,}. Give a smaller shape.",
        )
    dtype = _parse_dtype(options[0], text) if options else None
    below = _parse_upper_bound(":".join(options[1:]), dtype, text) if options[1:] else None
    return InputSpec("list" if is_list else "tensor", name, shapes, dtype, below)


def _parse_shape(sizes: str, text: str) -> tuple[int, ...]:
    sizes = sizes.strip().removeprefix("torch.Size").strip()
    if sizes in ("()", "([])"):
        return ()
    for opening, closing in ("()", "[]"):
        if sizes.startswith(opening) and sizes.endswith(closing):
            sizes = sizes[1:-1].strip()
    if not sizes:
        raise _cannot_read(text, "it has no shape")
    parts = _SEPARATOR.split(sizes.removesuffix(",").strip())
    if len(parts) > MAX_DIMENSIONS:
        raise _cannot_read(text, f"it has more than {MAX_DIMENSIONS} dimensions")
    for part in parts:
        if not part:
            raise _cannot_read(text, "a size is missing")
        if not re.fullmatch(r"[0-9]{1,18}", part) or int(part) == 0:
            raise _cannot_read(text, f"{_quoted(part)} is not a size of 1 or more")
    return tuple(map(int, parts))


def _parse_dtype(word: str, text: str) -> str:
    word = word.lower().removeprefix("torch.")
    word = _DTYPE_ALIASES.get(word, word)
    if word not in DTYPES:
        cure = f"Use one of {', '.join(DTYPES)}."
        raise Failure("usage", f"The input {_quoted(text)} has an unknown dtype. {cure}")
    return word


def _parse_upper_bound(word: str, dtype: str | None, text: str) -> int:
    if dtype not in INTEGER_DTYPES or not re.fullmatch(r"[1-9][0-9]{0,17}", word):
        cause = "only an integer dtype takes an upper bound, as in 1x128:int64:30522"
        raise _cannot_read(text, cause)
    return int(word)


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:17]}...{text[-40:]}")


def _cannot_read(text: str, cause: str) -> Failure:
    return Failure(
        "usage",
        f"Cannot read the input {_quoted(text)}: {cause}. Write a shape such as 1x3x224x224 "
        "or ids=1x128:int64, or the path of a .npy, .npz, .pt, .wav, .txt or image file.",
    )
