"""Gives Python what was measured: as text, HTML, plain data, columns and files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from latencygui.export.columns import iteration_columns, table_columns
from latencygui.export.csv_files import (
    results_table,
    runs_table,
    write_iterations,
    write_results,
    write_runs,
)
from latencygui.export.json_document import document, header, result_values
from latencygui.export.notebook import notebook_html
from latencygui.export.run_table import format_recording
from latencygui.findings.run_report import RunReport
from latencygui.probes.presenter import result_text
from latencygui.records import recording as records
from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import save_recording
from latencygui.text.terminal import printable


class Recording:
    """Holds what was measured. It prints as the command's table, and shows itself in a notebook."""

    def __init__(self, recording: records.Recording, reports: Sequence[RunReport] = ()) -> None:
        self._recording, self._reports = recording, list(reports)

    @property
    def runs(self) -> list[dict[str, Any]]:
        return list(self.to_dict().get("runs", ()))

    @property
    def comparisons(self) -> list[dict[str, Any]]:
        """Returns each later side against the first, if `compare` made this."""
        return list(self.to_dict().get("comparisons", ()))

    def to_dict(self) -> dict[str, Any]:
        """Returns the document that the command prints with --json."""
        if self._is_comparison:
            return header(self._recording, None) | result_values(self._recording.results[-1])
        return document(self._recording, self._reports)

    def to_columns(self, *, summary: bool = False) -> dict[str, NDArray[Any]]:
        """Returns the columns of `to_csv` by their names, as `pandas.DataFrame` takes them."""
        if self._is_comparison:
            return table_columns(results_table(self._recording.results))
        if summary:
            return table_columns(runs_table(self._recording, self._reports))
        return iteration_columns(self._recording, self._reports)

    def to_csv(
        self, path: str | os.PathLike[str], *, summary: bool = False, decimal_comma: bool = False
    ) -> None:
        """Writes one row per iteration, or with `summary` one per run; or one per compared side."""
        if self._is_comparison:
            write_results(Path(path), self._recording.results, decimal_comma)
        else:
            write = write_runs if summary else write_iterations
            write(Path(path), self._recording, self._reports, decimal_comma)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .latency file, which the window and `latencygui report` open."""
        save_recording(self._recording, Path(path))

    def __repr__(self) -> str:
        return self._as_text(self._reports)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Gives the text that a notebook's file keeps beside the HTML, without what is private."""
        return {"text/plain": shareable(self._as_text(shareable(self._reports)))}

    def _as_text(self, reports: Sequence[RunReport]) -> str:
        if self._is_comparison:
            return printable(result_text(self._recording.results[-1]))
        return format_recording(self._recording, reports)

    def _repr_html_(self) -> str:
        return notebook_html(self._recording, self._reports)

    @property
    def _is_comparison(self) -> bool:
        return bool(self._recording.results) and not self._recording.runs
