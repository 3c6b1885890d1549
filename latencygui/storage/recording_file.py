"""Saves and opens the .latency file, an SQLite database. docs/formats.md describes it."""

import contextlib
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from latencygui.findings.run_report import RunReport
from latencygui.records.errors import Failure, one_line
from latencygui.records.recording import Recording
from latencygui.storage.atomic import cannot_write, replacing, typed_path
from latencygui.storage.claims import Claim
from latencygui.storage.file_kinds import RECORDING
from latencygui.storage.recording_tables import SCHEMA, Written, read_tables, write_tables

# Raise it for any change that an older reader would misread, and add a sample to tests/data.
FORMAT = 1
SUFFIX = ".latency"
_APPLICATION_ID = int.from_bytes(b"LTCY", "big")
_TOO_LARGE = (OverflowError, RecursionError, MemoryError)


class RecordingWriter:
    """Claims a file, and keeps it up to date with a growing recording. Use it from one thread."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self.path = path
        self.claim = Claim(path)
        self._recording, self._is_outdated = recording, False
        try:
            self._written = self._write_whole()
            self._connect()
        except BaseException:
            self.claim.release()
            raise

    def rewrite(self) -> None:
        """Replaces the file with a new one. If that fails, the old one stays in use."""
        self._database.close()  # Windows cannot replace a file that is open.
        try:
            self._written, self._is_outdated = self._write_whole(), False
        finally:
            self._connect()

    def start_again(self, recording: Recording) -> None:
        """Makes the next update replace the file's contents with this recording."""
        self._recording, self._is_outdated = recording, True

    def update(self) -> None:
        if self._is_outdated:
            self.rewrite()
        try:
            self._written = write_tables(self._database, self._recording, self._written)
        except sqlite3.Error as error:
            raise cannot_write(self.path, str(error)) from error

    def close(self) -> None:
        self._database.close()
        self.claim.release()

    def _connect(self) -> None:
        try:
            # We use no write-ahead log, so the one file is complete whenever it is copied.
            self._database = sqlite3.connect(_uri(self.path, "rw"), timeout=1, uri=True)
        except (OSError, sqlite3.Error) as error:
            raise cannot_write(self.path, str(error)) from error

    def _write_whole(self) -> Written:
        with (
            replacing(self.path, RECORDING) as draft,
            contextlib.closing(sqlite3.connect(draft)) as database,
        ):
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.executescript(SCHEMA)
            written = write_tables(database, self._recording, Written({}, {}, []))
        try:
            _journal(self.path).unlink(missing_ok=True)  # It would be played into the new file.
        except OSError as error:
            raise cannot_write(self.path, str(error)) from error
        return written


def save_recording(recording: Recording, path: Path) -> None:
    RecordingWriter(recording, typed_path(path)).close()


def is_recording(path: Path) -> bool:
    """Recognises a recording by content, or by name so that damage is reported as such."""
    if path.suffix.lower() == SUFFIX:
        return True
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            return _format_of(path) is not None
    return False


def load_recording(path: Path) -> Recording:
    try:
        _check_format(path)
        try:
            return _read(path, "ro")
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                text = f"Another program has locked {path}. Try again when it has finished."
                raise Failure("unreadable", text) from error
            if not _journal(path).is_file():
                raise
            return _read_interrupted(path)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Check its path and permissions."
        raise Failure("unreadable", text) from error
    except (sqlite3.Error, ValueError, TypeError, LookupError, *_TOO_LARGE) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise damaged(path, cause) from error


def damaged(path: Path | str, cause: str) -> Failure:
    cure = "It was left as it is; copy it again from its source."
    return Failure("unreadable", f"{path} is damaged ({cause[:200]}). {cure}")


def _check_format(path: Path) -> None:
    version = _format_of(path)
    if version is None:
        text = f"{path} is not a latencygui recording. Recordings come from Save or from --save."
        raise Failure("unreadable", text)
    if version > FORMAT:
        text = f"{path} has format {version}, and this version reads up to {FORMAT}."
        raise Failure("unreadable", f"{text} Upgrade latencygui to open it.")
    if version < 1:
        raise damaged(path, f"there is no format {version}")


def _format_of(path: Path) -> int | None:
    """Reads the format from the header, so that SQLite never touches a foreign file."""
    if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
        return None
    with path.open("rb") as file:
        header = file.read(72)
    if not re.match(RECORDING.start, header, re.DOTALL):
        return None
    return int.from_bytes(header[60:64], "big", signed=True)


def _journal(path: Path) -> Path:
    return Path(f"{path.resolve()}-journal")


def _uri(path: Path, mode: str) -> str:
    """Escapes the slashes too, or SQLite would refuse a network share's server as a host."""
    return f"file:{quote(os.fsencode(path.resolve().as_posix()), safe='')}?mode={mode}"


def _read(path: Path, mode: str) -> Recording:
    with contextlib.closing(sqlite3.connect(_uri(path, mode), uri=True)) as database:
        return read_tables(database, path)


def _read_interrupted(path: Path) -> Recording:
    """Reads a copy, since rolling back the journal of a killed writer is a write."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / f"copy{SUFFIX}"
        shutil.copyfile(path, copy)
        shutil.copyfile(_journal(path), _journal(copy))
        recording = _read(copy, "rw")
    with contextlib.suppress(sqlite3.Error):  # It is sound, so mend it: it can then travel alone.
        _read(path, "rw")
    return recording


def checked_reports(
    report: Callable[[], Sequence[RunReport]], path: Path | str
) -> tuple[RunReport, ...]:
    """Returns the reports, or calls the file damaged if its values break the analysis."""
    try:
        reports = tuple(report())
        for each in reports:
            _ = each.answer, each.sentence, each.busy_note  # these divide, and any view would ask
    except Exception as error:
        raise damaged(path, one_line(error)) from error
    return reports
