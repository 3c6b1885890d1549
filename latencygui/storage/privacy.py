"""Takes what is private out of everything that goes into a file or onto the clipboard."""

import ast
import dataclasses
import functools
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from latencygui.records.generation import GeneratedText
from latencygui.records.plain import Json
from latencygui.records.recording import Result

T = TypeVar("T")

# The user's wish holds for the whole process. --keep-private and the File menu set it.
keep_private = False

LEFT_OUT = "[left out]"
_OUTPUT_LEFT_OUT = "[Left out. --keep-private, or File > Keep private details, would have kept it.]"
_SLASH = r"(?:\\\\?|/)"  # Code doubles a backslash.
_BEFORE, _AFTER = r"(?<![\w.~])", r"(?![\w@-]|\.\w)"
# A recording may come from another user or another system. A Windows name may have spaces.
_NAME = r"[\w@$-]+(?:\.[\w@$-]+)*"
_ANY_HOME = re.compile(
    rf"{_BEFORE}(?:[A-Za-z]:{_SLASH}(?i:Users){_SLASH}(?:[\w .'@$-]+(?={_SLASH})|{_NAME})"
    rf"|(?:/[\w.-]+)*?/(?:home|Users)/{_NAME}|/root{_AFTER})"
)


# A recording has lines of a script's source, and these are how a secret usually stands in one.
_SECRETS = re.compile(
    r"""(?i)(?:(?<=://)[^\s/@'"{]+:[^\s/@'"{]+(?=@)"""
    r"""|(?P<name>(?:token|secret|passw(?:or)?d|(?:api|access|auth)_?key)"""
    r"""['"\]]*(?:: ?str)?\s*[=:]\s*[bfr]?['"]?)(?<=['"])[^'"\n<\[]{6,}"""
    r"""|\b(?:hf_|sk-|ghp_)[\w-]{20,}|(?<=Bearer )[\w.~+/-]{12,})"""
)


def shareable(value: T) -> T:
    """Copies text or records, leaving out home folders, secrets and what a script saw or said."""
    if keep_private:
        return value
    return _without_private(value, _home_hider(os.path.expanduser("~")))  # noqa: PTH111


def _without_private(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return hide(value)
    if type(value) in (list, tuple):
        return type(value)(_without_private(item, hide) for item in value)
    if isinstance(value, dict):
        return {key: _without_private(item, hide) for key, item in value.items()}
    if isinstance(value, Result) and "script" in value.data:
        value = dataclasses.replace(value, data=_without_script(value.data))
    if isinstance(value, GeneratedText) and value.is_private:
        return GeneratedText(_OUTPUT_LEFT_OUT)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return dataclasses.replace(value, **_without_private(fields, hide))
    return value


def _without_script(data: Json) -> Json:
    hidden = {"arguments": [LEFT_OUT], "output": _OUTPUT_LEFT_OUT}
    return data | {key: mark for key, mark in hidden.items() if data.get(key)}


@functools.cache
def _home_hider(home: str) -> Callable[[str], str]:
    """Makes a function that writes this home folder as ~, and anyone else's as <home>."""
    # A service account's home may be the root of the disk, or unknown.
    names = {name.rstrip("/\\") for name in (home, os.path.realpath(home))} if home != "~" else ()
    patterns = [
        _SLASH.join(map(re.escape, re.split(r"[/\\]", name)))
        for name in sorted(filter(None, names), key=len, reverse=True)
    ]
    own = f"(?:(?<![:/])/)?(?:{'|'.join(patterns) or '(?!)'}){_AFTER}"  # It may start with //.
    flags = re.IGNORECASE if "\\" in home else 0
    in_text = re.compile(_BEFORE + own, flags)
    in_code = re.compile(rf"""(?<![\w'"])r?(['"]){own}(?:[^\\\n]|\\.)*?\1""", flags)

    def hide(text: str) -> str:
        if in_code.search(text) and _is_program(text):
            text = "import os\n" + in_code.sub(r"os.path.expanduser(\g<0>)", text)
        text = _SECRETS.sub(lambda found: (found["name"] or "") + LEFT_OUT, text)
        text = _ANY_HOME.sub("<home>", in_text.sub("~", text))
        # This finds it inside a longer word, as in -I/home/me. A lone /root could be any folder.
        return text.replace(home, "/<home>") if home.strip("/").count("/") else text

    return hide


def _is_program(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return "\n" in text  # A MODEL such as net.py:Net('a') parses too.
