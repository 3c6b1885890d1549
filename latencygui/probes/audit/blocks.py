"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.audit import present as audit
from latencygui.records.recording import Result
from latencygui.text.blocks import Block, Code, Paragraph, asides
from latencygui.text.wording import duration


def blocks(result: Result) -> Iterator[Block]:
    data = result.data
    yield Paragraph(audit.summary(result))
    for timer in data["timers"]:
        verdict = f"{audit.location(timer)}: {audit.VERDICTS[timer['verdict']]}."
        figures = f"Reads {audit.stopwatch(timer)}, true cost {duration(timer['true_ms'])}."
        yield Paragraph(f"{figures} {audit.explanation(timer, bool(data['devices']))}", verdict)
    yield from asides(audit.notes(result))
    if data["diff"]:
        yield Code("The corrected lines", data["diff"])
