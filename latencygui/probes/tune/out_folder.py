"""Writes the winner's files into a folder of the user's, and replaces only what it wrote itself."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from latencygui.engine.received_files import ReceivedFiles
from latencygui.probes.tune.files import RUN_FILE, is_winners_file
from latencygui.probes.tune.result import TuneResult
from latencygui.records.digests import content_digest
from latencygui.records.errors import Failure
from latencygui.records.recording import Environment
from latencygui.storage.atomic import cannot_write, replacing
from latencygui.storage.privacy import LEFT_OUT, shareable

LIST_FILE = ".latencygui-files.json"  # has the hash of each file that we wrote


def check_folder(folder: Path, sources: Iterable[Path] = ()) -> list[Path]:
    """Refuses a folder that is hopeless or holds what must not be lost. Returns our own files."""
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if _exists(each))
        if not nearest.is_dir():
            raise cannot_write(folder, f"{'it' if nearest == folder else nearest} is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise cannot_write(folder, f"{'it' if nearest == folder else nearest} is read-only")
        if nearest != folder:
            return []
        written, read = _read_list(folder), {os.path.realpath(each) for each in sources}
        found = sorted(each for each in folder.iterdir() if is_winners_file(each.name))
        for path in found:
            if (
                path.is_symlink()
                or not path.is_file()
                or written.get(path.name) != content_digest(path)
            ):
                did = "which you have changed" if path.name in written else "which is not Tune's"
                raise cannot_write(folder, f"that could replace its {path.name}, {did}")
            if os.path.realpath(path) in read:
                raise cannot_write(folder, f"its {path.name} is what is being tuned")
        return found
    except (OSError, ValueError) as error:
        raise cannot_write(folder, error) from error


def write_folder(
    folder: Path,
    tune: TuneResult,
    files: ReceivedFiles | None,
    environment: Environment | None = None,
) -> str:
    """Writes the folder, and returns sentences that say how to use it."""
    paths = files.paths if files else []
    names = [path.name for path in paths]
    if RUN_FILE not in names or not all(map(is_winners_file, names)):
        cause = (files and files.fault) or "the worker did not send the winner's"
        cure = "Check the room in the temporary folder, and tune again."
        raise Failure("usage", f"No files were written to {folder}: {cause}. {cure}")
    older = check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as drafts:  # No file is replaced until all are written.
            listing, hashes = drafts.enter_context(replacing(folder / LIST_FILE)), {}
            for path in paths:
                draft = drafts.enter_context(replacing(folder / path.name))
                _copy(path, draft)
                hashes[path.name] = content_digest(draft)
            listing.write_text(json.dumps(hashes, indent=2), "utf-8")
        for path in older:
            if path.name not in names:
                path.unlink()
    except OSError as error:
        raise cannot_write(folder, error) from error
    text = f"Wrote {', '.join(sorted(names))} to {folder}. Run its {RUN_FILE} with Python."
    if tune.outside_paths:
        where = " on the machine that was measured" if environment and environment.via else ""
        text += f" That still loads the model from {' and '.join(tune.outside_paths)}{where}."
    return text


def _copy(path: Path, target: Path) -> None:
    if path.name != RUN_FILE:  # The other code has no path in it.
        shutil.copyfile(path, target)
        return
    code = path.read_text("utf-8", errors="replace")
    private = shareable(code)
    still_runs = "<home>" not in private and LEFT_OUT not in private
    target.write_text(private if still_runs else code, "utf-8")


def _exists(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _read_list(folder: Path) -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((folder / LIST_FILE).read_bytes()))
    return {}
