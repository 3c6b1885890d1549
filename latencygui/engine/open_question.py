"""Decides whether the worker that asked for trust, code or arguments may take the answer."""

from dataclasses import dataclass

from latencygui.records.imported import Versions, versions_of
from latencygui.records.model import ModelRequest
from latencygui.records.source import parse_source


@dataclass(frozen=True)
class OpenQuestion:
    request: ModelRequest
    imported: Versions  # the user's files that have run in the worker

    def is_answered_by(self, request: ModelRequest) -> bool:
        """Tells whether a new worker would run the same files, which may have changed torch."""
        if request.source != self.request.source:
            return False
        if not self.imported:
            return True
        code, earlier = _code_file(request), _code_file(self.request)
        is_same_code = code == earlier if earlier else code in self.imported
        return is_same_code and versions_of(self.imported) == self.imported


def _code_file(request: ModelRequest) -> str:
    return parse_source(request.arch or "").absolute().path
