"""Copies the files that a command names to another machine, and renames them both ways."""

# pathlib raises for an unknown ~user, and for a name that is too long.
# ruff: noqa: PTH100, PTH110, PTH111, PTH113

import base64
import dataclasses
import hashlib
import os
import platform
import queue
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from latencygui.engine.hosts.remote import file_sets
from latencygui.engine.hosts.remote.link import COPYING
from latencygui.protocol.named_paths import Named, file_digest
from latencygui.protocol.wire import Message
from latencygui.records import place as places
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.script import Script
from latencygui.records.settings import Settings
from latencygui.records.source import Source, parse_source
from latencygui.storage.recording_file import is_recording

PIECE_BYTES = 1 << 17
MOST_PIECES_UNDER_WAY = 32


class Copier:
    def __init__(
        self, place: Place, send: Callable[[Message, bytes], None], announce: Callable[[str], None]
    ) -> None:
        self._place, self._send, self._announce = place, send, announce
        self.answers: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.steps = 0
        self._originals: dict[str, str] = {}  # each copy's folder, and the folder that it is of
        self._unsent = ""  # a path that was left to the other machine, and exists here too

    def stop(self) -> None:
        self.answers.put(None)

    def copy(self, named: Named) -> Named:
        """Copies those of a record's files that are here, and returns it with their paths there."""
        try:
            if isinstance(named, Settings):
                prompt_file = named.prompt_file and self._copy_file(named.prompt_file)
                inputs = tuple(map(self._copy_input, named.inputs))
                return dataclasses.replace(named, inputs=inputs, prompt_file=prompt_file)
            if isinstance(named, Script):
                return self._copy_script(named)
            return self._copy_request(named)
        except OSError as error:
            text = f"Could not copy {error.filename}: {error.strerror}. Check the path here."
            raise Failure("unreadable", text) from error

    def as_named_here(self, message: Message) -> Message:
        """Names the originals in place of their copies, so that running one again copies anew."""
        if failure := message.get("failure"):
            failure["text"] += self._explain(failure)
        if message["type"] == "file":
            if message["name"].endswith(".py") and message["data"]:
                code = self._renamed(base64.b64decode(message["data"]).decode())
                message["data"] = base64.b64encode(code.encode()).decode()
            return message
        return self._renamed(message) if self._originals else message

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, str):
            for copy, original in list(self._originals.items()):
                for quote in "'\"":  # There it is in a string literal, which must stay one.
                    inside = quote + _escaped(copy, quote)
                    value = value.replace(inside, quote + _escaped(original, quote))
                value = value.replace(copy, original)
        elif isinstance(value, list):
            return list(map(self._renamed, value))
        elif isinstance(value, dict):
            return {self._renamed(key): self._renamed(item) for key, item in value.items()}
        return value

    def _explain(self, failure: Message) -> str:
        label = self._place.label
        if self._originals and "FileNotFoundError" in failure["text"]:
            return " Files that your code opens are not copied: name them as arguments or inputs."
        if failure["id"] == "unreadable" and self._unsent:
            return f" That was looked for through {label}. To copy it from here, add --send."
        if failure["id"] == "unreadable" and not self._originals:
            return f" That was looked for through {label}."
        return ""

    def _here(self, name: str, folder: str | None = None) -> Path | None:
        """Returns the file that is meant, if it is one of this machine's."""
        path = Path(os.path.abspath(Path(folder or "", os.path.expanduser(name))))
        if places.is_here(path, self._place):
            return path
        if os.path.exists(path):
            self._unsent = name
        return None

    def _copy_request(self, request: ModelRequest) -> ModelRequest:
        source, arch = parse_source(request.source), parse_source(request.arch or "")
        changes: dict[str, Any] = {"source": self._copy_source(source, request.folder)}
        if arch.kind == "code":
            changes["arch"] = self._copy_source(arch, None)
        if source.line is not None and changes["source"] != str(source):
            name, arguments = request.script or source.path, request.script_arguments
            there = self._copy_script(
                Script(name, arguments, request.folder, request.script_is_module)
            )
            changes |= {"script_arguments": there.arguments, "folder": there.folder}
            changes["script"] = request.script and there.script
        return dataclasses.replace(request, **changes)

    def _copy_source(self, source: Source, folder: str | None) -> str:
        if not (path := source.path and self._here(source.path, folder)):
            return str(source)
        if source.kind == "code":
            return self._copy_code(path) + source.after_path
        if is_recording(path):  # It is read here.
            return str(source)
        path.stat()
        root = path if path.is_dir() else path.parent
        copy = self._copy_files(root, file_sets.model_files(path), key=path)
        return copy if path == root else f"{copy}/{path.name}"

    def _copy_script(self, script: Script) -> Script:
        name, folder = script.script, script.folder
        if script.is_module:
            if not self._place.sends:
                return script
            root = Path(os.path.abspath(folder or ""))
            files = file_sets.module_files(root, name.partition(".")[0])
            there = self._copy_files(root, file_sets.code_files(root, files))
        elif path := self._here(name, folder):
            name = self._copy_code(path)
            root = Path(os.path.abspath(folder or ""))
            there = self._copy_files(root, [])
        else:
            return script
        arguments = tuple(self._copy_argument(each, folder) for each in script.arguments)
        return Script(name, arguments, there, script.is_module)

    def _copy_code(self, file: Path) -> str:
        root = file_sets.code_root(file)
        copy = self._copy_files(root, file_sets.code_files(root, [file]))
        return f"{copy}/{file.relative_to(root).as_posix()}"

    def _copy_argument(self, argument: str, folder: str | None) -> str:
        """Copies a file that a copied script is given, alone or as in `--weights=FILE`."""
        flag, equals, name = argument.partition("=") if argument[:1] == "-" else ("", "", argument)
        path = Path(os.path.abspath(Path(folder or "", name)))
        if not os.path.isfile(path):
            return argument
        return f"{flag}{equals}{self._copy_files(path.parent, [path])}/{path.name}"

    def _copy_input(self, text: str) -> str:
        spec = parse_input(text)
        there = spec.path and self._copy_file(spec.path)
        return text if there == spec.path else str(dataclasses.replace(spec, path=there))

    def _copy_file(self, name: str) -> str:
        path = self._here(name)
        return f"{self._copy_files(path.parent, [path])}/{path.name}" if path else name

    def _copy_files(self, root: Path, files: Sequence[Path], key: Path | None = None) -> str:
        """Returns the copy of `root`. One with a `key` is its own, and holds just these files."""
        digests = {}
        for file in files:
            self._announce(f"Checking {file.name}")
            digests[file.relative_to(root).as_posix()] = file_digest(file)
            places.place_here(file)  # The next measurement may start from a result that names it.
        identity = os.fsencode(f"{platform.node()} {key is None} {key or root}")
        # It has the original's name, as that may become part of the model's.
        name = f"{hashlib.sha256(identity).hexdigest()[:16]}/{root.name}"
        self._send({"type": "offer", "copy": name, "digests": digests, "is_exact": bool(key)}, b"")
        answer = self._next_answer()
        copy, wanted = answer["folder"], answer["wanted"]
        self._originals[copy] = root.as_posix().rstrip("/")
        self._send_files(root, [name for name in digests if name in wanted])
        self._announce("Loading")
        return copy

    def _send_files(self, root: Path, names: Sequence[str]) -> None:
        total = sum((root / name).stat().st_size for name in names)
        under_way: list[tuple[str, int]] = []
        arrived = 0

        def wait(most: int) -> None:
            nonlocal arrived
            while len(under_way) > most:
                self._next_answer()
                name, size = under_way.pop(0)
                arrived += size
                share = f": {arrived / 1e6:,.0f} of {total / 1e6:,.0f} MB"
                self._announce(f"{COPYING} {name}{share if total > 1e6 else ''}")

        for name in names:
            with (root / name).open("rb") as file:
                while True:
                    data = file.read(PIECE_BYTES)
                    self._send({"type": "piece", "name": name}, data)
                    under_way.append((name, len(data)))
                    wait(MOST_PIECES_UNDER_WAY)
                    if not data:
                        break
        wait(0)

    def _next_answer(self) -> Message:
        if (answer := self.answers.get()) is None:
            self.stop()
            raise Failure("usage", "The copy was stopped.")
        self.steps += 1
        return answer


def _escaped(text: str, quote: str) -> str:
    return "".join(f"\\{each}" if each == quote else repr(each)[1:-1] for each in text)
