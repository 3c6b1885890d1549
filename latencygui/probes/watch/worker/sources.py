"""Keeps the marked files as they were when the script imported them."""

from dataclasses import dataclass

from latencygui.probes.watch.worker.notes import MarkedFile, Site

MOST_CHARACTERS = 200  # of a line


@dataclass(frozen=True)
class SourceFile:
    path: str
    lines: list[str]
    first_site: int
    sites: list[Site]


class Sources:
    def __init__(self) -> None:
        self.files: list[SourceFile] = []
        self.sites: list[Site] = []
        self._file_of: list[SourceFile] = []

    def add(self, marked: MarkedFile) -> None:
        sites = [Site(*each) for each in marked.sites]
        lines = [line[:MOST_CHARACTERS].rstrip() for line in marked.text.split("\n")]
        self.files.append(SourceFile(marked.path, lines, len(self.sites), sites))
        self.sites += sites
        self._file_of += [self.files[-1]] * len(sites)

    def file_of(self, site: int) -> SourceFile:
        return self._file_of[site]

    def text(self, site: int) -> str:
        """Returns a statement, or the header of one that has a body, on one line."""
        place = self.sites[site]
        lines = self._file_of[site].lines[place.line - 1 : place.last_line]
        return " ".join(line.strip() for line in lines)[:MOST_CHARACTERS]
