"""An audit's corrected lines, as a file for `patch`."""

from pathlib import Path

from latencygui.records.recording import Result
from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import DIFF


def write_diff(path: Path, result: Result) -> None:
    with replacing(path, DIFF) as draft:
        # A script in another encoding keeps its bytes, or the diff would not apply.
        draft.write_bytes(result.data["diff"].encode(errors="surrogateescape"))
