"""Swaps the paths in a command for those of copies on another machine, and back in its answers."""

import base64
import dataclasses
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latencygui.engine.hosts.remote.code_files import module_files, script_files
from latencygui.engine.hosts.remote.model_files import (
    ADAPTER_CONFIG,
    BASE_KEY,
    adapter_base,
    model_files,
    read_json,
)
from latencygui.engine.hosts.remote.upload import Uploader, name_in_copy
from latencygui.protocol.named_paths import Named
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

_ROOT = "" if os.name == "nt" else "/"  # what `name_in_copy` takes off a path


class Copier:
    def __init__(self, place: Place, uploader: Uploader) -> None:
        self._place, self._uploader = place, uploader
        self._copies: dict[str, str] = {}  # the root here that each folder there stands for
        self._has_unsent = False  # A path was left to the other machine, and exists here too.

    def copy(self, named: Named) -> Named:
        """Copies those of a record's files that are here, and returns it with their paths there."""
        try:
            if isinstance(named, Settings):
                prompt_file = named.prompt_file and self._copy_file(named.prompt_file)
                inputs = tuple(map(self._copy_input, named.inputs))
                return dataclasses.replace(named, inputs=inputs, prompt_file=prompt_file)
            if isinstance(named, Script):
                return self._copy_script(named)[0] if self._is_here(named.path) else named
            if parse_source(named.source).line is not None:
                return self._copy_line(named)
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
        return self._renamed(message) if self._copies else message

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, str):
            for copy, root in list(self._copies.items()):  # Another thread may add one.
                value = value.replace(f"{copy}/", root)
        elif isinstance(value, list):
            return list(map(self._renamed, value))
        elif isinstance(value, dict):
            return {self._renamed(key): self._renamed(item) for key, item in value.items()}
        return value

    def _explain(self, failure: Message) -> str:
        if self._copies and "FileNotFoundError" in failure["text"]:
            return " Files that your code opens are not copied: name them as arguments or inputs."
        looked = f" That was looked for through {self._place.label}."
        if failure["id"] == "unreadable" and self._has_unsent:
            return f"{looked} To copy it from here, add --send, or choose it in a file dialog."
        return looked if failure["id"] == "unreadable" and not self._copies else ""

    def _is_here(self, name: str, folder: str | None = None) -> bool:
        if places.is_here(places.joined(folder, name), self._place):
            return True
        self._has_unsent |= os.path.exists(_absolute(name, folder))
        return False

    def _copy_request(self, request: ModelRequest) -> ModelRequest:
        source = self._copy_source(parse_source(request.source), request.folder)
        request, arch = (
            dataclasses.replace(request, source=source),
            parse_source(request.arch or ""),
        )
        if arch.kind == "code" and self._is_here(arch.path):
            # If that machine remembered this copy, it would use it after the original had changed.
            return dataclasses.replace(request, arch=self._copy_source(arch), remember=False)
        return request

    def _copy_source(self, source: Source, folder: str | None = None) -> str:
        if not (source.path and self._is_here(source.path, folder)):
            return str(source)
        path = _absolute(source.path, folder)
        if source.kind == "code":
            return _within(self._upload(script_files(path)), path) + source.after_path
        return str(source) if is_recording(path) else self._copy_model(path)

    def _copy_model(self, path: Path) -> str:
        path.stat()  # This raises for one that is missing.
        files, folder = model_files(path), path if path.is_dir() else path.parent
        config = folder / ADAPTER_CONFIG
        if not (base := config in files and adapter_base(config)):
            return _within(self._upload(files, [folder]), path)
        base_there = _within(self._upload(model_files(base / "config.json")), base)
        with tempfile.TemporaryDirectory() as scratch:  # An adapter's copy names its base's copy.
            changed = Path(scratch, ADAPTER_CONFIG)
            changed.write_text(json.dumps(read_json(config) | {BASE_KEY: base_there}))
            return _within(self._upload(files, [folder], {config: changed}), path)

    def _copy_line(self, request: ModelRequest) -> ModelRequest:
        source = parse_source(request.source)
        script = Script(
            request.script or source.path,
            request.script_arguments,
            request.folder,
            request.script_is_module,
        )
        if not self._is_here(source.path, request.folder):
            return request
        file = _absolute(source.path, request.folder)
        there, copy = self._copy_script(script, file)
        return dataclasses.replace(
            request,
            source=_within(copy, file) + source.after_path,
            script=request.script and there.script,
            script_arguments=there.arguments,
            folder=there.folder,
        )

    def _copy_script(self, script: Script, *other_code: Path) -> tuple[Script, str]:
        """Returns the script as it is run there, and the one copy that has all of its files."""
        folder, file = _absolute(".", script.folder), _absolute(script.script, script.folder)
        files = module_files(script.script, folder) if script.is_module else []
        for code in other_code if script.is_module else (file, *other_code):
            files += script_files(code, folder)
        arguments = [_split_argument(each, folder) for each in script.arguments]
        for path in (_absolute(name, folder) for _, name in arguments if name):
            files += model_files(path) if path.suffix.lower() == ".onnx" else [path]
        copy = self._upload(files, [folder])
        # A relative path holds there too, and may be just a word that is also a file's name.
        texts = (
            start + (_within(copy, _absolute(name)) if _is_absolute(name) else name)
            for start, name in arguments
        )
        name = script.script if script.is_module else _within(copy, file)
        return Script(name, tuple(texts), _within(copy, folder), script.is_module), copy

    def _copy_input(self, text: str) -> str:
        spec = parse_input(text)
        there = spec.path and self._copy_file(spec.path)
        return text if there == spec.path else str(dataclasses.replace(spec, path=there))

    def _copy_file(self, name: str) -> str:
        path = _absolute(name)
        return _within(self._upload([path]), path) if self._is_here(name) else name

    def _upload(
        self,
        files: Sequence[Path],
        folders: Sequence[Path] = (),
        stand_ins: dict[Path, Path] | None = None,
    ) -> str:
        copy = self._uploader.upload({file: file for file in files} | (stand_ins or {}), folders)
        # The next measurement may start from a result that names one of these.
        if self._place.marks_own_paths:
            self._copies[copy] = places.OWN_ROOT
        else:
            self._copies[copy] = _ROOT
            for path in (*files, *folders):
                places.place_here(_ROOT + name_in_copy(path))
        return copy


def _absolute(name: str, folder: str | Path | None = None) -> Path:
    return Path(places.absolute(places.joined(folder, name)))


def _is_absolute(name: str) -> bool:
    return os.path.isabs(os.path.expanduser(name))


def _within(copy: str, path: Path) -> str:
    return f"{copy}/{name_in_copy(path)}"


def _split_argument(argument: str, folder: Path) -> tuple[str, str]:
    """Splits off the file that an argument names, alone or as in `--weights=FILE`, if any."""
    key, equals, value = argument.partition("=")
    for start, name in (("", argument), (key + equals, value)):
        if name and os.path.isfile(_absolute(name, folder)):
            return start, name
    return argument, ""
