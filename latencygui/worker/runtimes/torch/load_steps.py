"""Holds a model's code in the separate steps that a cold start times."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Steps:
    """Holds source text that follows `import torch` and `device = ...`. A step may be empty."""

    imports: str = ""
    read: str = ""  # defines `checkpoint`, or `model` where the file holds a whole one
    construct: str = ""
    apply: str = ""
    place: str = ""  # moves the model, and defines its inputs
    source_file: str = ""  # the name of the user's file that `imports` runs
    is_prebuilt: bool = False  # that import has made the model already
    runs_script: bool = False  # `imports` runs that file as a script, up to the model's call
    formats: frozenset[str] = frozenset()  # of the files read, as `detect_format` names them
    # `read` unpickles these files without restriction, though nobody was asked for consent.
    unrestricted: tuple[Path, ...] = ()
