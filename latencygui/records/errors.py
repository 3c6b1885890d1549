"""The one exception that users see."""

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


class Failure(Exception):
    """`text` names the cause and the cure; `detail` is a traceback or a log.

    `facts` holds JSON values from which the window can offer the cure as a choice.
    """

    recording: Any = None  # from `latencygui.measure`: what had been measured until then

    def __init__(
        self, id: FailureId, text: str, detail: str = "", facts: dict[str, Any] | None = None
    ) -> None:
        super().__init__(text)
        self.id = id
        self.text = text
        self.detail = detail
        self.facts = facts or {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Let it cross a process pool, with its recording."""
        return type(self), (self.id, self.text), vars(self)

    @property
    def is_bad_input(self) -> bool:
        return self.id not in ("model-failed", "worker-died", "timeout")

    def to_plain(self) -> dict[str, Any]:
        return {"id": self.id, "text": self.text, "detail": self.detail, "facts": self.facts}


def one_line(error: BaseException) -> str:
    """Its type, and the start of what it says."""
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:400]}" if lines else "")
