"""Words a cold start's result for the terminal, the tab, the CSV and the report."""

from collections.abc import Iterator
from typing import Any

from latencygui.probes.coldstart.result import ColdStart, LoaderTimes, Phase, Remedy, from_json
from latencygui.probes.coldstart.spec import REMEDIES, VERDICTS
from latencygui.probes.presenter import Presenter, Rows
from latencygui.records.plain import to_plain
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Code, Paragraph, Table, asides
from latencygui.text.terminal import heading, wrapped
from latencygui.text.wording import UNKNOWN, describe_inputs, duration, duration_range

BAR_WIDTH = 30
REMEDY_COLUMNS = ("Remedy", "Saved, 95% interval", "Only moved", "Outputs", "Verdict")
CSV_HEADER = (
    "row id loader ms min_ms max_ms processes saved_ms saved_low_ms saved_high_ms moved_ms "
    "moved_from moved_to verdict outputs_match output_error note model input device torch "
    "device_name"
)


def remedy_title(name: str) -> str:
    return REMEDIES[name].title if name in REMEDIES else name


def count_processes(times: LoaderTimes) -> str:
    number = len(times.trials)
    return f"{number} fresh {'process' if number == 1 else 'processes'}"


def spread(times: LoaderTimes, phase: Phase) -> str:
    """Returns a phase's range from the fastest process to the slowest, if there are several."""
    has_range = len(times.trials) > 1 and phase.max_ms
    return duration_range(phase.min_ms, phase.max_ms) if has_range else ""


def headline(data: ColdStart) -> str:
    """Says where most of the time goes, and what helps most."""
    return f"{largest_part(data.times)}. {remedies_sentence(data)}".rstrip()


def largest_part(times: LoaderTimes) -> str:
    imports = sum(phase.ms for phase in times.phases if phase.id.startswith("import-"))
    others = [(each.ms, each.id) for each in times.phases if not each.id.startswith("import-")]
    ms, name = max([(imports, "imports"), *others])
    return f"{ms / times.total_ms:.0%} of it goes to {name}"


def remedies_sentence(data: ColdStart) -> str:
    if best := data.remedy(data.best):
        return (
            f"The best remedy, “{remedy_title(best.id)}”, saves {duration(best.saving.saved_ms)}."
        )
    if any(each.saving.verdict == "unknown" for each in data.remedies):
        return "It takes two processes or more to tell a saving from noise."
    return "No remedy was shown to save time with equal outputs." if data.remedies else ""


def explain_remedy(remedy: Remedy) -> str:
    saving = remedy.saving
    sentences = [remedy.reason, REMEDIES[remedy.id].advice if remedy.id in REMEDIES else ""]
    if saving.moved_ms and saving.verdict != "wrong":
        places = f"mostly from {saving.moved_from} to {saving.moved_to}"
        sentences.insert(0, f"{duration(saving.moved_ms)} only moved, {places}.")
    return " ".join(text.rstrip(".") + "." for text in sentences if text)


def remedy_cells(remedy: Remedy) -> list[str]:
    """Returns the remedy's text for each of REMEDY_COLUMNS."""
    moved = duration(remedy.saving.moved_ms or None)
    verdict = VERDICTS.get(remedy.saving.verdict, UNKNOWN)
    return [remedy_title(remedy.id), _saved_cell(remedy), moved, _outputs_cell(remedy), verdict]


def _saved_cell(remedy: Remedy) -> str:
    ms, high_ms = remedy.saving.saved_ms, remedy.saving.saved_high_ms
    if ms is None:
        return UNKNOWN
    text = f"−{duration(-ms)}" if ms < 0 else duration(ms)
    return text if high_ms is None else f"{text} ± {duration(high_ms - ms)}"


def _outputs_cell(remedy: Remedy) -> str:
    if remedy.outputs_match is None:
        return UNKNOWN if remedy.saving.verdict == "failed" else "not checked"
    if not remedy.outputs_match:
        return "differ"
    return f"within {remedy.output_error:.1e}" if remedy.output_error else "identical"


def terminal(result: Result[ColdStart]) -> str:
    data, lines = result.data, heading(result)
    summary = f"From launch to first result: {duration(data.times.total_ms)}"
    lines += wrapped(f"{summary}, over {count_processes(data.times)}. {headline(data)}")
    lines += ["", *_waterfall_lines(data.times), "", "Slowest imports, in the untimed process"]
    for each in data.imports[:6]:
        lines.append(f"  {each.name:28} {duration(each.ms):>9}  in {each.phase}")
    if data.remedies:
        lines += ["", *_remedy_lines(data.remedies)]
    if data.not_applicable:
        lines += ["", "Not applicable"]
    for reason in dict.fromkeys(each.reason for each in data.not_applicable):
        names = ", ".join(each.id for each in data.not_applicable if each.reason == reason)
        lines += wrapped(f"  {names}: {reason}")
    lines += ["", *wrapped(*data.notes)]
    if best := data.remedy(data.best):
        about = wrapped(f"{remedy_title(best.id)}. {explain_remedy(best)}")
        lines += ["", *about, "", best.snippet.rstrip()]
    return "\n".join(lines)


def _waterfall_lines(times: LoaderTimes) -> Iterator[str]:
    yield f"{'Phase':14} {'Mean':>9}  Fastest to slowest"
    scale, end = BAR_WIDTH / times.total_ms, 0.0
    for phase in times.phases:
        gap, end = round(end * scale), end + phase.ms
        bar = " " * gap + "#" * (round(end * scale) - gap)
        text = f"{spread(times, phase):20} |{bar:{BAR_WIDTH}}| {phase.note or ''}"
        yield f"{phase.id:14} {duration(phase.ms or None):>9}  {text}".rstrip()
    yield f"{'sum':14} {duration(end):>9}"
    yield f"{'from outside':14} {duration(times.total_ms):>9}  {spread(times, times.total)}"
    yield f"{'(second call)':14} {duration(times.second_call_ms):>9}"


def _remedy_lines(remedies: tuple[Remedy, ...]) -> Iterator[str]:
    rows = [[each.id, *remedy_cells(each)[1:]] for each in remedies]
    for name, saved, moved, outputs, verdict in (REMEDY_COLUMNS, *rows):
        yield f"{name:14} {saved:>21}  {moved:>10}  {outputs:15} {verdict}"
    yield from wrapped(*(f"{each.id}: {each.reason}" for each in remedies if each.reason))


def table(result: Result[ColdStart]) -> Rows:
    shared = {"torch": result.environment and result.environment.torch}
    if conditions := result.conditions:
        shared["model"] = conditions.model.name
        shared["input"] = describe_inputs(conditions.workload.inputs)
        shared["device"], shared["device_name"] = conditions.device.id, conditions.device.name
    columns, rows = CSV_HEADER.split(), [row | shared for row in _csv_rows(result.data)]
    return [columns, *([row.get(column) for column in columns] for row in rows)]


def _csv_rows(data: ColdStart) -> Iterator[dict[str, Any]]:
    yield from _csv_times("usual", data.times)
    for each in data.imports:
        yield {
            "row": "import",
            "id": each.name,
            "loader": "usual",
            "ms": each.ms,
            "note": each.phase,
        }
    for remedy in data.remedies:
        row = to_plain(remedy) | to_plain(remedy.saving)
        if remedy.saving.moved_ms == 0:
            row["moved_ms"] = 0  # An int is written without decimals.
        yield row | {"row": "remedy", "loader": remedy.id, "note": remedy.reason}
        if remedy.times:
            yield from _csv_times(remedy.id, remedy.times)
    for skipped in data.not_applicable:
        yield {"row": "not-applicable", "id": skipped.id, "note": skipped.reason}


def _csv_times(loader: str, times: LoaderTimes) -> Iterator[dict[str, Any]]:
    shared = {"loader": loader, "processes": len(times.trials)}
    for phase in times.phases:
        yield {"row": "phase", **shared, **to_plain(phase)}
    yield {"row": "total", **shared, **to_plain(times.total)}


def blocks(result: Result[ColdStart]) -> Iterator[Block]:
    data = result.data
    total = f"{duration(data.times.total_ms)} from launch to first result"
    yield Paragraph(f"{total}, over {count_processes(data.times)}. {headline(data)}")
    bars, start = [], 0.0
    for phase in data.times.phases:
        bars.append((phase.id, start, start + phase.ms, duration(phase.ms or None)))
        start += phase.ms
    yield Bars("Phase", bars)
    yield Table([REMEDY_COLUMNS, *map(remedy_cells, data.remedies)], figures=(1, 2))
    yield from asides(data.notes)
    if best := data.remedy(data.best):
        yield Code("The best loader", best.snippet)


PRESENTER = Presenter(from_json, terminal, table, blocks)
