"""Defines `Failure`, the one exception that users see."""

import re
from typing import Any, Literal

FailureId = Literal[
    "usage",
    "unreadable",
    "needs-trust",
    "needs-architecture",
    "needs-input",
    "model-failed",
    "worker-died",
    "timeout",
]

# Its codes and the place in its C++ would fill the line before the cause is reached.
_ONNX_RUNTIME_NOISE = re.compile(
    r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?"
    r"|\S+\.(cc|h):\d+ [^(]*\((?:[^()]|\([^()]*\))*\)( const)? "
)


class Failure(Exception):
    """Names a cause and its cure in `text`, with any traceback or log in `detail`.

    `facts` holds JSON values from which the window can offer the cure as a choice.
    """

    recording: Any = None  # `latencygui.measure` puts here what it had measured until then.

    def __init__(
        self, id: FailureId, text: str, detail: str = "", facts: dict[str, Any] | None = None
    ) -> None:
        super().__init__(text)
        self.id = id
        self.text = text
        self.detail = detail
        self.facts = facts or {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the failure cross a process pool, with its recording."""
        return type(self), (self.id, self.text), vars(self)

    @property
    def is_bad_input(self) -> bool:
        return self.id not in ("model-failed", "worker-died", "timeout")

    def to_plain(self) -> dict[str, Any]:
        return {"id": self.id, "text": self.text, "detail": self.detail, "facts": self.facts}


def one_line(error: BaseException) -> str:
    """Returns the error's type and the start of its message."""
    while type(error).__module__.startswith("torch.onnx") and error.__cause__:
        error = error.__cause__  # The exporter's own message names only the step that failed.
    # ONNX Runtime gives the sizes that it expected on a second line.
    said = str(error).replace("following indices\n", "following indices:")
    if said.startswith("[ONNXRuntimeError]"):
        said = _ONNX_RUNTIME_NOISE.sub("", said)
    lines = said.strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:400]}" if lines else "")
