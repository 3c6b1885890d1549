"""Words the failures that several kinds of model share."""

import contextlib
import importlib
import importlib.metadata
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from latencygui.doctor.requirements import how_to_install
from latencygui.records.errors import Failure, FailureId, one_line

GET_AGAIN = "Download, copy or save it again."
A_LINE = "SCRIPT.py:LINE, the line where a script of yours calls the model."
OR_A_LINE = f"or open {A_LINE}"


def refusal(path: Path, cause: str, cure: str, detail: str = "") -> Failure:
    return Failure("unreadable", f"{path.name} {cause}. {cure}", detail)


def truncated(path: Path, detail: str = "") -> Failure:
    return refusal(path, "is truncated or damaged: it ends too early", GET_AGAIN, detail)


def as_clause(error: BaseException) -> str:
    return one_line(error).rstrip(". ")


@contextlib.contextmanager
def reported_as(id: FailureId, what: str, cure: str) -> Iterator[None]:
    """Turns whatever other people's code raises into a Failure."""
    try:
        yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise Failure(id, f"{what}: {as_clause(error)}. {cure}", traceback.format_exc()) from error


@contextlib.contextmanager
def no_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        yield


def require(package: str, purpose: str, otherwise: str = "") -> Any:
    """Imports an optional package, or says how to install it, after what to do `otherwise`."""
    try:
        return importlib.import_module(package)
    except Exception as error:  # A mismatched torchvision raises RuntimeError.
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == package
        state = "is not installed" if is_absent else f"fails to import ({as_clause(error)})"
        known = (each.version for each in importlib.metadata.distributions(name="torch"))
        cure = how_to_install(sys.executable, package, next(known, torch.__version__))
        text = " ".join(
            filter(None, [f"{purpose} needs {package}, which {state}.", otherwise, cure])
        )
        raise Failure("unreadable", text, traceback.format_exc()) from error


def listed(names: Sequence[str], limit: int = 4) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


@dataclass(frozen=True)
class Misfit:
    """Holds the facts of a `needs-architecture` failure, from which the window offers a cure."""

    class_name: str | None = None
    candidates: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)
    mismatched: list[str] = field(default_factory=list)

    def describe_keys(self) -> str:
        kinds = (
            (self.missing, "missing from the file"),
            (self.unexpected, "only in the file"),
            (self.mismatched, "of another shape"),
        )
        return "; ".join(f"{len(keys)} {kind} ({listed(keys, 3)})" for keys, kind in kinds if keys)

    def failure(self, text: str, detail: str = "") -> Failure:
        return Failure("needs-architecture", text, detail, asdict(self))
