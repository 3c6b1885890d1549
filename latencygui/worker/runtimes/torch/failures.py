"""Wording that several formats share."""

import contextlib
import importlib
import importlib.metadata
import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from latencygui.doctor.requirements import how_to_install
from latencygui.records.errors import Failure, FailureId

RANDOM_WEIGHTS = (
    "The weights are random. That times like trained weights, unless the model's work depends "
    "on its data, as a detector's does."
)


def summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}".rstrip(". ") if lines else repr(error)


@contextlib.contextmanager
def reported_as(id: FailureId, what: str, cure: str) -> Iterator[None]:
    """Turns whatever other people's code raises into a Failure."""
    try:
        yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        text = f"{what}: {summary(error)}. {cure}"
        raise Failure(id, text, traceback.format_exc()) from error


def require(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except Exception as error:  # a mismatched torchvision raises RuntimeError
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == package
        state = "is not installed" if is_absent else f"fails to import ({summary(error)})"
        known = (each.version for each in importlib.metadata.distributions(name="torch"))
        cure = how_to_install(sys.executable, package, next(known, torch.__version__))
        raise Failure(
            "unreadable",
            f"{purpose} needs {package}, which {state}. {cure}",
            traceback.format_exc(),
        ) from error


def listed(names: Sequence[str], limit: int = 4) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def needs_architecture(text: str, detail: str = "", **facts: Any) -> Failure:
    empty: dict[str, Any] = {
        "class_name": None,
        "candidates": [],
        "missing": [],
        "unexpected": [],
        "mismatched": [],
    }
    return Failure("needs-architecture", text, detail, {**empty, **facts})
