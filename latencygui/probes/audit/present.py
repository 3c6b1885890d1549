"""An audit's result in words and rows, for the command and the tab alike."""

from collections import Counter
from pathlib import Path, PurePath
from typing import Any

from latencygui.probes import PROBES
from latencygui.probes.presenter import Presenter
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.records.source import unquoted
from latencygui.text.wording import count, duration, times

Timer = dict[str, Any]
VERDICTS = {"too-low": "too low", "too-high": "too high", "unknown": "unknown", "sound": "sound"}
COLUMNS = ("file", "start_line", "stop_line", "count", "reads_ms", "true_ms", "verdict")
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
}


def audit_options(script: str, arguments: list[str], in_its_folder: bool = False) -> dict[str, Any]:
    path = Path(unquoted(script)).expanduser()
    try:
        if not script or not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise Failure("unreadable", f"{path} {cause}. Name a Python script.")
    except OSError as error:
        raise Failure("unreadable", f"Could not read {path}: {error.strerror}.") from error
    if in_its_folder:
        path = path.absolute()
    folder = str(path.parent) if in_its_folder else None
    return {"script": str(path), "arguments": arguments, "folder": folder}


def summary(result: Result) -> str:
    data = result.data
    name, timers = PurePath(data["script"]).name, data["timers"]
    if not timers and result.outcome == "measuring":
        return f"No timer in {name} has stopped yet."
    if not timers:
        return f"No timers: {name} did not subtract one clock reading from another."
    verdicts = Counter(timer["verdict"] for timer in timers)
    parts = [f"{verdicts[key]} {words}" for key, words in VERDICTS.items() if verdicts[key]]
    devices = ", ".join(f"{each['id']} ({each['name']})" for each in data["devices"])
    where = f" on {devices}" if devices else ""
    return f"{count(len(timers), 'timer')} in {name}{where}: {', '.join(parts)}."


def notes(result: Result) -> list[str]:
    data, found = result.data, list(result.data["notes"])
    if data["ending"] == "stopped":
        found.append("The script was stopped. The audit covers what ran until then.")
    elif data["ending"] == "running" and result.outcome != "measuring":
        found.append("The script's process ended abruptly, so its last second may be missing.")
    if unpaired := data["unpaired"]:
        places = [f"{PurePath(each['file']).name}:{each['line']}" for each in unpaired]
        listed = ", ".join(places[:6]) + (" and others" if len(places) > 6 else "")
        found.append(f"Read but not seen in a subtraction, so not judged: the clock at {listed}.")
    return found


def location(timer: Timer) -> str:
    start, stop = PurePath(timer["file"]).name, PurePath(timer["stop_file"]).name
    other_file = "" if timer["file"] == timer["stop_file"] else f"{stop}:"
    place = f"{start}:{timer['start_line']} to {other_file}{timer['stop_line']}"
    callers = [
        f"{PurePath(each['file']).name}:" * (each["file"] != timer["file"]) + str(each["line"])
        for each in timer["called_from"]
    ]
    return f"{place}, from {', '.join(callers)}" if callers else place


def stopwatch(timer: Timer) -> str:
    """The median, but not alone where it would hide the readings that were wrong."""
    basis, median = timer["basis"], duration(timer["reads_ms"])
    if timer["verdict"] in ("too-low", "too-high") and 2 * basis["count"] <= timer["count"]:
        return f"{duration(basis['reads_ms'])} in {basis['count']:,}; median {median}"
    return median


def explanation(timer: Timer, used_gpu: bool) -> str:
    text = _explain_verdict(timer, used_gpu)
    if (tick_ms := timer.get("tick_ms")) and timer["verdict"] != "sound":
        text += (
            f" This clock moves in steps of up to {duration(tick_ms)}, which is too coarse for"
            " these lines. Use time.perf_counter()."
        )
    if (share := timer.get("overhead_share") or 0) > 0.05:
        text += (
            f" At least {share:.0%} of the reading is the audit's own time, spent"
            " between these lines, so they run faster without it."
        )
    return text


def _explain_verdict(timer: Timer, used_gpu: bool) -> str:
    basis, verdict = timer["basis"], timer["verdict"]
    if verdict == "unknown":
        return _DOUBTS[basis["kind"]]
    if verdict == "sound":
        text = "No GPU work was queued, and work on a CPU is done when its call returns."
        if used_gpu:
            text = "No queued work changed what the stopwatch read by more than 5% or 50 µs."
        if wrong := timer["wrong_count"]:
            text += f" The exceptions, {wrong:,} of {timer['count']:,}, move the total by under 5%."
        return text
    reads, true = basis["reads_ms"], basis["true_ms"]
    who = "The stopwatch read"
    if basis["count"] < timer["count"]:
        who = f"{basis['count']:,} of {timer['count']:,} readings were"
    cost = f"between {duration(basis['least_ms'])} and {duration(basis['most_ms'])}"
    if true is not None:
        cost = duration(true)
        if min(reads, true) > 0 and (ratio := max(reads / true, true / reads)) >= 1.5:
            cost += f", {times(ratio)} {'more' if true > reads else 'less'}"
    text = f"{who} {duration(reads)} for work that cost {cost}."
    if basis["kind"].startswith("tick"):
        return text
    if verdict == "too-high":
        return f"{text} The rest was spent waiting for work queued before the start."
    text += " The work was still queued on the GPU at the stop."
    if balanced := timer["intervals"].get("balanced"):
        text += (
            f" Another {balanced:,} came close to the cost only because the script was held up"
            " by earlier work, as happens once the launch queue is full."
        )
    return text


def source_lines(timer: Timer) -> list[tuple[str, bool]]:
    """Numbered lines, each with whether the clock is read there."""
    lines = [(each["line"], each["text"].expandtabs(4)) for each in timer["source"]]
    indent = min((len(text) - len(text.lstrip()) for _, text in lines if text), default=0)
    rows: list[tuple[str, bool]] = []
    for index, (number, text) in enumerate(lines):
        if index and number != lines[index - 1][0] + 1:
            rows.append((f"{'…':>4}", False))
        rows.append((f"{number:4}  {text[indent:]}".rstrip(), index in (0, len(lines) - 1)))
    for caller in timer["called_from"]:
        rows.append(
            (f"from {PurePath(caller['file']).name}:{caller['line']}  {caller['text']}", False)
        )
    return rows


def how_to_apply(result: Result) -> str:
    return f"Apply with patch -p1 in {result.data['diff_folder']}"


def table(result: Result) -> list[list[Any]]:
    rows: list[list[Any]] = [[*COLUMNS, "stop_file", "called_from", "explanation"]]
    for timer in result.data["timers"]:
        callers = "; ".join(f"{each['file']}:{each['line']}" for each in timer["called_from"])
        text = explanation(timer, bool(result.data["devices"]))
        rows.append([*(timer[key] for key in COLUMNS), timer["stop_file"], callers or None, text])
    return rows


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["audit"].part("command")._format(result),
    table,
    lambda result: PROBES["audit"].part("blocks").blocks(result),
)
