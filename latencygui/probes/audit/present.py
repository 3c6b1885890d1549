"""Words an audit's result for the terminal, the tab, the CSV and the report."""

import re
import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PureWindowsPath

from latencygui.probes.audit.result import Audit, FileLine, Timer, from_json
from latencygui.probes.presenter import Presenter, Rows
from latencygui.records.recording import Result
from latencygui.records.script import LineFinding
from latencygui.storage.privacy import LEFT_OUT
from latencygui.text.blocks import Block, Code, Paragraph, asides
from latencygui.text.wording import count, duration, times

WIDTH = 96
OUTPUT_LINES = 20
# The worst comes first.
VERDICTS = {"too-low": "too low", "too-high": "too high", "unknown": "unknown", "sound": "sound"}
CSV_HEADER = (
    "file start_line stop_line count reads_ms true_ms verdict stop_file called_from explanation"
)
_DOUBTS = {
    "balanced": (
        "Work was queued both at the start and at the stop, so the reading matches the cost only "
        "while the queue keeps its length."
    ),
    "overlapped": (
        "Earlier work was still running after the start, and the audit could not tell whether "
        "these lines waited for it or were busy meanwhile."
    ),
    "streams": "Several streams or devices had work queued, and one pair of events cannot time it.",
    "foreign": "The script uses a queue that the audit cannot see (MPS, XPU, JAX, CuPy or XLA).",
    "unmarked": (
        "The device's queue could not be marked or read here: it was very long, was being "
        "captured into a graph, had failed, or had not drained when the audit ended."
    ),
    "unrun": (
        "The {deferred} made between these lines had not run at the stop, and the audit did not "
        "see when it ran."
    ),
}
_FINISHING = {
    "coroutine": "Await it before the stop.",
    "future": "Wait for its result before the stop.",
    "async generator": "Consume it before the stop.",
}
_PARTS = {"seconds": "the fraction of a second", "microseconds": "the whole seconds"}
_CPU_CLOCKS = {"process_time": "all threads together", "thread_time": "one thread"}
WATCH_OFFER = "To see what each line costs, with no stopwatch of your own, watch the script"


def summary(result: Result[Audit]) -> str:
    data = result.data
    name, timers = PurePath(data.script).name, data.timers
    if not timers and result.outcome == "measuring":
        return f"No timer in {name} has stopped yet."
    if not timers:
        return f"No timer found in {name}, so nothing was checked."
    verdicts = Counter(timer.verdict for timer in timers)
    parts = [f"{verdicts[key]} {words}" for key, words in VERDICTS.items() if verdicts[key]]
    devices = ", ".join(f"{each.id} ({each.name})" for each in data.devices)
    where = f" on {devices}" if devices else ""
    text = f"{count(len(timers), 'timer')} in {name}{where}: {', '.join(parts)}."
    if data.findings:
        text += f" But see {count(len(data.findings), 'finding')}."
    if data.unpaired and result.outcome != "measuring":
        text += f" Not checked: the clock at {count(len(data.unpaired), 'other place')}."
    return text


def headline(result: Result[Audit]) -> str:
    """Says whether the script's stopwatches can be trusted, and names the worst one."""
    audit = result.data
    wrong = [timer for timer in audit.timers if timer.verdict in ("too-low", "too-high")]
    if wrong:
        worst = min(wrong, key=lambda timer: list(VERDICTS).index(timer.verdict))
        basis = worst.basis
        figures = f"reads {duration(basis.reads_ms)} for work that costs {duration(basis.true_ms)}"
        fault = f"reads {VERDICTS[worst.verdict]}" if basis.true_ms is None else figures
        if basis.count < worst.count:  # Its row has the figures of all the readings.
            fault += f", in {basis.count:,} of {worst.count:,} readings"
        return f"The stopwatch at {location(worst)} {fault}."
    if audit.findings:
        return f"{finding_heading(audit.findings[0])}."
    return summary(result)


def offers_watch(result: Result[Audit]) -> bool:
    """Tells whether the audit has left the script's time, or some of it, unexplained."""
    data = result.data
    is_unknown = any(timer.verdict == "unknown" for timer in data.timers)
    return result.outcome != "measuring" and bool(not data.timers or data.unpaired or is_unknown)


def watch_command(audit: Audit) -> str:
    is_windows = bool(PureWindowsPath(audit.script).drive) or audit.script.startswith("~\\")
    quote = _quote_for_windows if is_windows else shlex.quote

    def path(name: str) -> str:  # A stored result has ~ for the home folder, which quotes undo.
        return f"~/{quote(name[2:])}" if name.startswith("~/") else quote(name)

    words = ["latencygui watch"]
    if audit.python and Path(audit.python).parent != Path(sys.executable).parent:
        words += ["--python", path(audit.python)]
    arguments = ["ARGS"] if audit.arguments == (LEFT_OUT,) else map(quote, audit.arguments)
    return " ".join([*words, path(audit.script), *arguments])


def _quote_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w.:\\/=-]+", word):
        return word
    # A backslash escapes only before a quote. A doubled quote keeps the shell inside the quotes.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def finding_heading(finding: LineFinding) -> str:
    return f"{PurePath(finding.file).name}:{finding.line}: {finding.title}"


def notes(result: Result[Audit]) -> list[str]:
    data, found = result.data, list(result.data.notes)
    if data.ending == "stopped":
        found.append("The script was stopped. The audit covers what ran until then.")
    elif data.ending == "running" and result.outcome != "measuring":
        found.append("The script's process ended abruptly, so its last second may be missing.")
    if unpaired := data.unpaired:
        places = [_name_and_line(each) for each in unpaired]
        listed = ", ".join(places[:6]) + (" and others" if len(places) > 6 else "")
        found.append(
            f"Read but not paired with another reading, so not judged: the clock at {listed}."
        )
    return found


def location(timer: Timer) -> str:
    start, stop = PurePath(timer.file).name, PurePath(timer.stop_file).name
    other_file = "" if timer.file == timer.stop_file else f"{stop}:"
    place = f"{start}:{timer.start_line} to {other_file}{timer.stop_line}"
    if timer.calls is not None:
        place = f"{start}:{timer.start_line}, timeit of {count(timer.calls, 'call')}"
    callers = [
        str(each.line) if each.file == timer.file else _name_and_line(each)
        for each in timer.called_from
    ]
    return f"{place}, from {', '.join(callers)}" if callers else place


def _name_and_line(place: FileLine) -> str:
    return f"{PurePath(place.file).name}:{place.line}"


def stopwatch(timer: Timer) -> str:
    """Words a timer's median reading, with the wrong readings if the median would hide them."""
    basis, median = timer.basis, duration(timer.reads_ms)
    if timer.verdict in ("too-low", "too-high") and 2 * basis.count <= timer.count:
        return f"{duration(basis.reads_ms)} in {basis.count:,}; median {median}"
    return median


def explanation(timer: Timer, audit: Audit) -> str:
    text = _explain_verdict(timer, used_gpu=bool(audit.devices))
    if timer.tick_ms and timer.verdict != "sound":
        text += (
            f" This clock moves in steps of up to {duration(timer.tick_ms)}, which is too"
            " coarse for these lines. Use time.perf_counter()."
        )
    if timer.clock in _CPU_CLOCKS and timer.verdict != "sound":
        text += (
            f" {timer.clock} counts the CPU time of {_CPU_CLOCKS[timer.clock]}, and no waiting."
            " For the time that passes, use time.perf_counter()."
        )
    if (calls := timer.calls or 0) > 1:
        text += f" A call reads {duration(timer.reads_ms / calls)}"
        is_known = timer.true_ms is not None and timer.verdict != "sound"
        text += f" and costs {duration((timer.true_ms or 0) / calls)}." if is_known else "."
    if (share := timer.overhead_share or 0) > 0.05:
        text += (
            f" At least {share:.0%} of the reading is the audit's own time, spent"
            " between these lines, so they run faster without it."
        )
    return text


def _explain_verdict(timer: Timer, used_gpu: bool) -> str:
    basis, verdict = timer.basis, timer.verdict
    if verdict == "unknown":
        return _DOUBTS[basis.kind].format(deferred=timer.deferred)
    if verdict == "sound":
        text = "No GPU work was queued, and no work was seen to be left for after the stop."
        if used_gpu:
            text = "No queued work changed what the stopwatch read by more than 5% or 50 µs."
        if wrong := timer.wrong_count:
            text += f" The exceptions, {wrong:,} of {timer.count:,}, move the total by under 5%."
        return text
    reads, true = basis.reads_ms, basis.true_ms
    who = "The stopwatch read"
    if basis.count < timer.count:
        who = f"{basis.count:,} of {timer.count:,} readings were"
    finish = _FINISHING.get(timer.deferred or "", "Consume it before the stop, as list() does.")
    if basis.kind == "discarded":
        never = f"The {timer.deferred} made between these lines was dropped and never ran."
        return f"{who} {duration(reads)}. {never} {finish}"
    cost = f"between {duration(basis.least_ms)} and {duration(basis.most_ms)}"
    if basis.most_ms is None:
        cost = f"at least {duration(basis.least_ms)}"
    if true is not None:
        cost = duration(true)
        if min(reads, true) > 0 and (ratio := max(reads / true, true / reads)) >= 1.5:
            cost += f", {times(ratio)} {'more' if true > reads else 'less'}"
    text = f"{who} {duration(reads)} for work that cost {cost}."
    if basis.kind.startswith(("tick", "cpu")):
        return text
    if basis.kind == "deferred":
        late = f"The {timer.deferred} made between these lines did its work after the stop."
        return f"{text} {late} {finish}"
    if basis.kind in _PARTS:
        return f"{text} .{basis.kind} leaves out {_PARTS[basis.kind]}. Use .total_seconds()."
    if timer.clock == "CUDA events":
        return f"{text} Events see only their own stream, and the work ran on another."
    if verdict == "too-high":
        return f"{text} The rest was spent waiting for work queued before the start."
    text += " The work was still queued on the GPU at the stop."
    if balanced := timer.intervals.get("balanced"):
        text += (
            f" Another {balanced:,} came close to the cost only because the script was held up"
            " by earlier work, as happens once the launch queue is full."
        )
    return text


def source_lines(timer: Timer) -> list[tuple[str, bool]]:
    """Returns numbered lines, each with whether the clock is read there."""
    lines = [(each.line, each.text.expandtabs(4)) for each in timer.source]
    indent = min((len(text) - len(text.lstrip()) for _, text in lines if text), default=0)
    rows: list[tuple[str, bool]] = []
    for index, (number, text) in enumerate(lines):
        if index and number != lines[index - 1][0] + 1:
            rows.append((f"{'…':>4}", False))
        rows.append((f"{number:4}  {text[indent:]}".rstrip(), index in (0, len(lines) - 1)))
    for caller in timer.called_from:
        rows.append((f"from {_name_and_line(caller)}  {caller.text}", False))
    return rows


def how_to_apply(audit: Audit) -> str:
    return f"Apply with patch -p1 in {audit.diff_folder}"


def terminal(result: Result[Audit]) -> str:
    audit, parts = result.data, []
    if output := audit.output.rstrip().splitlines():
        title = "The script's output" + (" ended with" if len(output) > OUTPUT_LINES else "")
        parts.append("\n  ".join([f"{title}:", *output[-OUTPUT_LINES:]]))
    parts.append(summary(result))
    parts += ["\n  ".join(_timer_lines(timer, audit)) for timer in audit.timers]
    for finding in audit.findings:
        parts.append("\n  ".join([finding_heading(finding), *textwrap.wrap(finding.text, WIDTH)]))
    parts += [textwrap.fill(note, WIDTH) for note in notes(result)]
    if offers_watch(result):
        parts.append(f"{WATCH_OFFER}:\n  {watch_command(audit)}")
    if audit.diff:
        parts.append(f"Corrected lines. Write them with --diff FILE. {how_to_apply(audit)}")
        parts.append(audit.diff.rstrip("\n"))
    return "\n\n".join(parts).replace("\r", "").expandtabs(4)


def _timer_lines(timer: Timer, audit: Audit) -> Iterator[str]:
    yield f"{location(timer)}: {VERDICTS[timer.verdict].upper()}"
    how_often = "once" if timer.count == 1 else count(timer.count, "reading")
    yield f"reads {stopwatch(timer)}, true cost {duration(timer.true_ms)} ({how_often})"
    yield from textwrap.wrap(explanation(timer, audit), WIDTH)
    for text, is_clock in source_lines(timer):
        yield f"{'>' if is_clock else ' '}{text}"


def table(result: Result[Audit]) -> Rows:
    rows: list[Sequence[object]] = [CSV_HEADER.split()]
    for timer in result.data.timers:
        place = [timer.file, timer.start_line, timer.stop_line]
        figures = [timer.count, timer.reads_ms, timer.true_ms, timer.verdict]
        callers = "; ".join(f"{each.file}:{each.line}" for each in timer.called_from) or None
        rows.append([*place, *figures, timer.stop_file, callers, explanation(timer, result.data)])
    return rows


def blocks(result: Result[Audit]) -> Iterator[Block]:
    yield Paragraph(summary(result))
    for timer in result.data.timers:
        verdict = f"{location(timer)}: {VERDICTS[timer.verdict]}."
        figures = f"Reads {stopwatch(timer)}, true cost {duration(timer.true_ms)}."
        yield Paragraph(f"{figures} {explanation(timer, result.data)}", verdict)
    for finding in result.data.findings:
        yield Paragraph(finding.text, f"{finding_heading(finding)}.")
    yield from asides(notes(result))
    if offers_watch(result):
        yield Code(WATCH_OFFER, watch_command(result.data))
    if result.data.diff:
        yield Code("The corrected lines", result.data.diff)


PRESENTER = Presenter(from_json, terminal, table, blocks)
