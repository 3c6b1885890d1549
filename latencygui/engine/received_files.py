"""Keeps the files that a probe sends in a temporary folder. It trusts the sender with nothing."""

import base64
import shutil
import tempfile
import weakref
from pathlib import Path

from latencygui.protocol.file_messages import CHUNK_BYTES, PLAIN_NAME
from latencygui.protocol.wire import Message
from latencygui.records.plain import Json

MOST_FILES = 64
SPARED_BYTES = 2**26  # of the disk


class ReceivedFiles:
    """Holds one probe's files, which are removed with this object."""

    def __init__(self) -> None:
        self.result_data: Json | None = None  # of the result that they belong to
        self._folder: Path | None = None
        self._is_whole: dict[str, bool] = {}
        self._fault = ""

    def receive(self, message: Message) -> None:
        """Adds a chunk. A bad one spoils the files, and leaves the probe's result alone."""
        try:
            if not self._fault:
                self._append(message.get("name"), message.get("data"))
        except (OSError, ValueError) as error:
            self._fault = getattr(error, "strerror", None) or str(error)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def has_any(self) -> bool:
        return bool(self._is_whole or self._fault)

    @property
    def fault(self) -> str:
        """Says why the files cannot be used, as a clause. It is empty if they can."""
        is_whole = all(self._is_whole.values())
        return self._fault or ("" if is_whole else "the worker did not send them all")

    @property
    def paths(self) -> list[Path]:
        folder = self._folder
        return [folder / name for name in self._is_whole] if folder and not self.fault else []

    def _append(self, name: object, data: object) -> None:
        if not (isinstance(name, str) and PLAIN_NAME.fullmatch(name)):
            raise ValueError("the worker sent a name that is not a plain file name")
        if not isinstance(data, str):
            raise ValueError(f"the worker could not read {name}")
        if len(data) > 2 * CHUNK_BYTES:
            raise ValueError("the worker sent too large a chunk")
        is_new = name not in self._is_whole
        if self._is_whole.get(name) or (is_new and len(self._is_whole) == MOST_FILES):
            raise ValueError(f"the worker sent a file twice, or over {MOST_FILES} files")
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="latencygui-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        if shutil.disk_usage(self._folder).free < SPARED_BYTES:
            raise ValueError(f"there is no room for them in {self._folder.parent}")
        with (self._folder / name).open("xb" if is_new else "ab") as file:
            file.write(base64.b64decode(data, validate=True))
        self._is_whole[name] = not data
