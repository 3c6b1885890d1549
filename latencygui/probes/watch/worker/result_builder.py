"""Puts what is known of the script into a result."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from latencygui.probes.watch.result import Budget, Ending, Excerpt, Loop, Statement, Watch
from latencygui.probes.watch.spec import split_place
from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.candidate import MOST_DEPTH, MOST_ROWS, STATEMENT, Candidate
from latencygui.probes.watch.worker.findings import find_all
from latencygui.probes.watch.worker.findings.evidence import Evidence
from latencygui.probes.watch.worker.mark_budget import marks_share
from latencygui.probes.watch.worker.notes import ModelCall
from latencygui.probes.watch.worker.pinning import CAN_BE_PASS, names_file
from latencygui.probes.watch.worker.sources import Sources
from latencygui.probes.watch.worker.tally import COUNT, MOST_PASSES, THINNING, Means, Tally
from latencygui.probes.watch.worker.toggles import why_inert
from latencygui.probes.watch.worker.watching import Watching
from latencygui.records.recording import SpanName
from latencygui.stats.summary import true_clock
from latencygui.text.wording import count, duration

MOST_LOOPS = 20
MOST_LISTED = 8  # places in one sentence
MANY_TURNS = 500
NOTABLE_MARK_SHARE = 0.03
LONG_WARMUP = 20  # passes
MOST_OF_THE_TIME = 0.8


def build_result(watching: Watching, output: str, ending: Ending, status: int | None) -> Watch:
    options, tally, means = watching.options, watching.tally, watching.means()
    sources, script = watching.sources, options.script
    is_known = bool(tally and means and true_clock(tally.runs[-1].conditions))
    statements = tuple(_statements(watching, tally, means, is_known)) if tally and means else ()
    margin_ms = tally.margin_ms(means.first) if tally and means and is_known else None
    pass_ms = means.cost_ms if means and is_known else None
    budget = options.fps and Budget(options.fps, 1e3 / options.fps, None)
    if budget and tally and means and is_known and len(costs_ms := tally.costs_ms(means.first)):
        budget = Budget(budget.fps, budget.ms, float((costs_ms > budget.ms).mean()))
    generations = tuple(watching.generations.results())
    findings = find_all(Evidence(watching, tally, means, statements)) if tally and means else ()
    return Watch(
        script=script.script,
        is_module=script.is_module,
        arguments=script.arguments,
        folder=script.folder or str(Path.cwd()),
        ending=ending,
        exit_status=status,
        loop=_loop(tally.candidate, sources, tally.passes) if tally and means else None,
        loops=_loops(watching),
        run=len(tally.runs) if tally and means else None,
        steady_passes=means.passes if means else 0,
        pass_ms=pass_ms,
        pass_host_ms=means.host_ms if means else None,
        interval_ms=(max(0, pass_ms - margin_ms), pass_ms + margin_ms)
        if pass_ms and margin_ms is not None
        else None,
        statements=statements,
        excerpts=_excerpts(tally.candidate, statements, sources) if tally else (),
        findings=(*watching.generations.findings(generations), *findings),
        generations=generations,
        budget=budget or None,
        toggles=options.toggles,
        inert=why_inert(watching.tracks.mode),
        notes=tuple(_notes(watching, means, ending)),
        output=output,
    )


def span_names(watching: Watching) -> list[SpanName]:
    names = []
    for row in watching.tally.candidate.rows if watching.tally else ():
        part = "" if row.part == STATEMENT else f" {row.part}"
        name = f"{_place(watching.sources, row.site)}{part}"
        names.append(SpanName(name, row.parent if row.parent >= 0 else None))
    return names


def missing_loop(watching: Watching, is_final: bool) -> str | None:
    """Says why --loop has found nothing, as soon as that is certain."""
    options, sources = watching.options, watching.sources
    if not options.loop:
        return None
    if watching.pinned is not None:
        has_run = not is_final or watching.tracks.candidate(watching.pinned).passes
        return None if has_run else f"{options.loop} made no whole pass. Choose another --loop."
    for file in (each for each in sources.files if names_file(options, each.path)):
        lines = sorted(site.line for site in file.sites if site.kind in CAN_BE_PASS)
        wanted = split_place(options.loop)[1]
        nearest = sorted(sorted(lines, key=lambda line: abs(line - wanted))[:MOST_LISTED])
        cure = f"Choose line {', '.join(map(str, nearest))}." if lines else "That file has none."
        return f"--loop {options.loop} is not where a loop or a function begins. {cure}"
    cure = "For an installed package, add --include."
    return f"--loop {options.loop} names no file that the script ran. {cure}" if is_final else None


def _place(sources: Sources, site: int) -> str:
    return f"{PurePath(sources.file_of(site).path).name}:{sources.sites[site].line}"


def _statements(
    watching: Watching, tally: Tally, means: Means, is_known: bool
) -> Iterator[Statement]:
    sources = watching.sources
    rows, children = tally.candidate.rows, defaultdict(list)
    for number, row in enumerate(rows):
        if means.rows[number].any():
            children[row.parent].append(number)
    models = {each.row for each in watching.seen(means) if isinstance(each.sighting, ModelCall)}
    indices: dict[int, int] = {}

    def order(number: int) -> tuple[bool, int]:
        return rows[number].part == "empty_cache", rows[number].site

    def walk(parent: int) -> Iterator[Statement]:
        for number in sorted(children[parent], key=order):
            row, (calls, host_ms, cost_ms) = rows[number], means.rows[number].tolist()
            site, indices[number] = sources.sites[row.site], len(indices)
            is_ours = row.part == "empty_cache"
            part: Any = row.part
            yield Statement(
                file=sources.file_of(row.site).path,
                line=site.line,
                last_line=site.last_line,
                source="torch.cuda.empty_cache()" if is_ours else sources.text(row.site),
                parent=indices.get(parent),
                function=sources.sites[site.function].name,
                span=number,
                count=calls,
                host_ms=host_ms,
                cost_ms=cost_ms if is_known else None,
                p99_ms=float(means.p99_ms[number])
                if is_known and means.p99_ms is not None
                else None,
                calls_model=number in models,
                part=part,
            )
            yield from walk(number)

    return walk(-1)


def _excerpts(
    chosen: Candidate, statements: tuple[Statement, ...], sources: Sources
) -> tuple[Excerpt, ...]:
    called = (
        sources.sites[chosen.rows[each.span].site].function
        for each in statements
        if each.parent is not None
    )
    others = [each for each in dict.fromkeys(called) if each != chosen.site.function]
    excerpts = []
    for number in (chosen.number, *others):
        site, file = sources.sites[number], sources.file_of(number)
        excerpts.append(
            Excerpt(file.path, site.line, tuple(file.lines[site.line - 1 : site.end_line]))
        )
    return tuple(excerpts)


def _loop(candidate: Candidate, sources: Sources, passes: int) -> Loop:
    kind: Any = "script" if candidate.site.kind == "module" else candidate.site.kind
    file = sources.file_of(candidate.number).path
    source = PurePath(file).name if kind == "script" else sources.text(candidate.number)
    return Loop(file, candidate.site.line, kind, source, passes, candidate.total_ns / 1e6)


def _loops(watching: Watching) -> tuple[Loop, ...]:
    listed = [
        each
        for each in watching.tracks.candidates.values()
        if each.passes >= (1 if each.site.kind == "loop" else 2)
        and each.site.kind in CAN_BE_PASS
        and not watching.channel.is_off[each.number]
    ]
    longest_ns = max((each.total_ns for each in listed), default=0)

    def order(each: Candidate) -> tuple[bool, int]:
        return each.site.kind != "loop" or each.total_ns < longest_ns / 100, -each.total_ns

    listed.sort(key=order)
    return tuple(_loop(each, watching.sources, each.passes) for each in listed[:MOST_LOOPS])


def _dropped(watching: Watching) -> list[int]:
    """Returns the places without marks that are in the pass, or that could have been it."""
    rows = watching.tally.candidate.rows if watching.tally else []
    inside = {row.site for row in rows} | {
        watching.sources.sites[row.site].function for row in rows
    }
    return [
        number
        for number, each in watching.tracks.candidates.items()
        if watching.channel.is_off[number]
        and (number in inside or (each.outer is None and each.passes > MANY_TURNS))
    ]


def _notes(watching: Watching, means: Means | None, ending: Ending) -> Iterator[str]:
    yield from watching.remarks
    if ending == "running" and (text := missing_loop(watching, is_final=False)):
        yield text
    sources, tally, mode = watching.sources, watching.tally, watching.tracks.mode
    if off := _dropped(watching):
        places = ", ".join(_place(sources, each) for each in off[:MOST_LISTED])
        more = f" and {len(off) - MOST_LISTED} more" if len(off) > MOST_LISTED else ""
        yield (
            f"Marks were dropped inside {places}{more}, where they would have slowed the script. "
            "That time goes to the enclosing statement. --loop keeps one marked."
        )
    if ending != "running":
        folders = {
            part for file in sources.files for part in PurePath(file.path).with_suffix("").parts
        }
        for name in watching.options.include:
            if name.rpartition(".")[2] not in folders:
                yield f"--include {name} did nothing: the script imported no Python file of it."
    if mode & layout.HAS_UNSEEN_WORK:
        yield (
            "The true cost is unknown: the script uses several GPUs, or a queue that CUDA's events "
            "do not see (MPS, XPU, JAX, CuPy, XLA). With several GPUs, switch synchronize on."
        )
    elif mode & layout.USES_GPU and not mode & (layout.SYNCHRONIZES | layout.RECORDS_EVENTS):
        yield "The true cost is unknown without CUDA events or synchronize."
    if tally and means:
        yield from _pass_notes(watching, tally, means)


def _time_between_calls(chosen: Candidate) -> str:
    """Says how much a function's calls leave out, as a `training_step` does the backward pass."""
    is_called_from_outside = chosen.site.kind == "function" and chosen.outer is None
    share = chosen.steady_ns / max(1, chosen.ended_ns - chosen.first_ended_ns)
    if not is_called_from_outside or chosen.passes < 10 or share > MOST_OF_THE_TIME:
        return ""
    return (
        f"These calls hold {share:.0%} of the time from the first to the last. The rest passes "
        "between them. If a package calls this function, --include it to see its whole loop."
    )


def _pass_notes(watching: Watching, tally: Tally, means: Means) -> Iterator[str]:
    mark_ns = watching.channel.controls[layout.MARK_NS]
    if tally.passes_in_run == 1:
        yield "There was one pass, so its figures include whatever happens only the first time."
    elif means.has_inspected:
        yield "The passes were few, so the figures include those that a closer look slowed."
    if (share := marks_share(means, mark_ns)) > NOTABLE_MARK_SHARE:
        marks = count(round(float(means.rows[:, COUNT].sum())), "mark")
        each = duration(mark_ns / 1e6)
        yield f"About {min(share, 1):.0%} of this short pass is its {marks}, at {each} each."
    if tally.candidate.had_overlap:
        yield "Passes ran at the same time, so each includes its waits for the others."
    if text := _time_between_calls(tally.candidate):
        yield text
    if means.first > LONG_WARMUP and tally.passes <= MOST_PASSES:
        early_ms = float(tally.runs[-1].samples.view(0, means.first)["call_ms"].mean())
        if abs(early_ms - means.host_ms) > 0.1 * means.host_ms:
            yield (
                f"The first {means.first:,} passes had not settled, and are left out. By a host "
                f"clock they took {duration(early_ms)}, and the rest {duration(means.host_ms)}."
            )
    if tally.missed:
        missed = count(tally.missed, "turn")
        yield f"{missed} came before this was the pass, and only the first ones were kept."
    if tally.candidate.has_lost_rows:
        limits = f"{MOST_ROWS:,} statements or {MOST_DEPTH} levels"
        yield f"Past {limits}, a statement's time goes to the one around it."
    if tally.is_thinned:
        yield (
            f"This run is long, so only its slow passes and one in {THINNING} keep their "
            "statements. The means take in every pass."
        )
    if tally.passes > MOST_PASSES:
        yield f"Only the first {MOST_PASSES:,} passes are recorded. The means take in every pass."
