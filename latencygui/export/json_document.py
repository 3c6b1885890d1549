"""Builds the JSON document that the commands print. Its keys are a public interface."""

from latencygui.findings.run_report import RunReport
from latencygui.records.errors import Failure
from latencygui.records.plain import Json, to_plain
from latencygui.records.recording import Recording, Result
from latencygui.stats.summary import Summary
from latencygui.stats.tokens import Tokens
from latencygui.text.tokens import token_notes
from latencygui.text.wording import caveats

FORMAT = 1


def document(
    recording: Recording, reports: list[RunReport], failure: Failure | None = None
) -> Json:
    result = header(recording, failure)
    result["runs"] = [run_values(report) for report in reports]
    if recording.results:
        result["results"] = [result_values(each) for each in recording.results]
    return result


def result_values(result: Result) -> Json:
    return {"kind": result.kind, "outcome": result.outcome, **result.data}


def header(recording: Recording, failure: Failure | None) -> Json:
    """Returns the keys that every command's document has."""
    measured = [*(r.conditions for r in recording.results), *(r.conditions for r in recording.runs)]
    # Weights that fit several networks have a run of each, and `model` is the likeliest.
    measured = [each for each in measured if each and each.model == recording.model] or measured
    latest = next(filter(None, reversed(measured)), None)
    result: Json = {"format": FORMAT}
    if model := recording.model:
        result["model"] = {
            "name": model.name,
            "parameters": model.parameters,
            "inputs": [
                {"shape": list(item.shape), "dtype": item.dtype, "name": item.name}
                for item in (latest.workload.inputs if latest else ())
            ],
            "input_origin": latest.workload.input_origin if latest else None,
            "runtime": model.runtime,
            "source": model.source,
            "architecture": model.architecture or None,
            "other_architectures": [a for a in model.arch_choices if a != model.architecture],
            "fits": list(model.fits),
            "random_weights": model.random_weights,
            "stored_dtype": model.stored_dtype,
            "notes": list(model.notes),
        }
    if recording.environment:
        result["environment"] = {
            **to_plain(recording.environment),
            "device": latest.device.id if latest else None,
            "device_name": latest.device.name if latest else None,
            "created": recording.created,
        }
    if failure:
        result["error"] = {"id": failure.id, "text": failure.text}
    return result


def run_values(report: RunReport) -> Json:
    summary, conditions, knee = report.summary, report.summary.conditions, report.summary.knee
    return {
        "run": summary.number,
        "name": summary.name or None,
        "note": summary.note or None,
        "outcome": summary.outcome,
        "settings": {
            **to_plain(conditions.settings),
            "inputs": list(conditions.workload.input_specs),
        },
        "emulated": conditions.device.emulated,
        "in_process": conditions.in_process,
        "without_effect": sorted(conditions.device.inert),
        "iterations": summary.iterations,
        "first_call_ms": summary.first_call_ms,
        "warmup_iterations": summary.warmup_iterations,
        "steady": summary.steady,
        "timer_ms": summary.timer_ms,
        "period_ms": summary.period_ms,
        "knee_iteration": knee and knee.iteration,
        "timer_before_knee_ms": knee and knee.before_ms,
        "timer_after_knee_ms": knee and knee.after_ms,
        "latency_ms": summary.latency and to_plain(summary.latency),
        "busy_ms": summary.busy_ms,
        "findings": [{"id": finding.id, "text": finding.text} for finding in report.findings],
        "notes": [*caveats(conditions), *token_notes(summary)],
        "generation": generation_values(summary),
    }


def generation_values(summary: Summary) -> Json | None:
    tokens, seen = summary.tokens, summary.observations
    if tokens is None:
        return None
    return {
        **token_values(tokens),
        "real_time_factor": summary.real_time_factor,
        "fresh_lengths": seen.fresh_lengths and to_plain(seen.fresh_lengths),
        "text": seen.text and seen.text.text,
    }


def token_values(tokens: Tokens) -> Json:
    return {
        "prompt_tokens": tokens.decoding.prompt_tokens,
        "new_tokens": tokens.new_tokens,
        "batch": tokens.decoding.batch,
        "first_token_ms": tokens.first_token_ms,
        "token_ms": {"median": tokens.median_ms, "p90": tokens.p90_ms, "p99": tokens.p99_ms},
        "tokens_per_s": tokens.per_s,
        "floor_ms": tokens.floor_ms,
        "cache_bytes": tokens.decoding.cache_bytes,
    }
