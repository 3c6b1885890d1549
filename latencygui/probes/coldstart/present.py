"""A cold start's result in words and as a table, for the command and the tab alike."""

from typing import Any

from latencygui.probes import PROBES
from latencygui.probes.coldstart.spec import REMEDIES
from latencygui.probes.presenter import Presenter
from latencygui.records.recording import Result
from latencygui.text.wording import UNKNOWN, describe_inputs, duration, duration_range

Entry = dict[str, Any]  # the whole result, one of its phases or one of its remedies

VERDICTS = {
    "saves": "saves time",
    "moves": "only moves time",
    "noise": "within noise",
    "unknown": "noise unknown",
    "costs": "costs time",
    "wrong": "wrong outputs",
    "failed": "failed",
}
REMEDY_TITLES = ("Remedy", "Saved, 95% interval", "Only moved", "Outputs", "Verdict")
_FIGURES = ("saved_ms", "saved_low_ms", "saved_high_ms", "moved_ms")
_FACTS = ("moved_from", "moved_to", "verdict", "outputs_match", "output_error")
COLUMNS = (
    *("row", "id", "loader", "ms", "min_ms", "max_ms", "processes"),
    *_FIGURES,
    *_FACTS,
    *("note", "model", "input", "device", "torch", "device_name"),
)


def title(remedy: Entry) -> str:
    return REMEDIES.get(remedy["id"], (remedy["id"], ""))[0]


def signed(ms: float | None) -> str:
    return UNKNOWN if ms is None else f"{'−' * (ms < 0)}{duration(abs(ms))}"


def processes(loader: Entry) -> str:
    number = len(loader["trials"])
    return f"{number} fresh process{'es' * (number != 1)}"


def spread(loader: Entry, phase: Entry | None = None) -> str:
    """From the fastest process to the slowest, in one phase or in all."""
    low = phase["min_ms"] if phase else loader["total_min_ms"]
    high = phase["max_ms"] if phase else loader["total_max_ms"]
    return duration_range(low, high) if len(loader["trials"]) > 1 and high else ""


def saving(remedy: Entry) -> str:
    if remedy["saved_low_ms"] is None:
        return signed(remedy["saved_ms"])
    margin = remedy["saved_high_ms"] - remedy["saved_ms"]
    return f"{signed(remedy['saved_ms'])} ± {duration(margin)}"


def moved(remedy: Entry) -> str:
    return duration(remedy["moved_ms"] or None)


def outputs(remedy: Entry) -> str:
    if remedy["outputs_match"] is None:
        return UNKNOWN if remedy["verdict"] == "failed" else "not checked"
    if not remedy["outputs_match"]:
        return "differ"
    return f"within {remedy['output_error']:.1e}" if remedy["output_error"] else "identical"


def remedy_cells(remedy: Entry) -> list[str]:
    """Under REMEDY_TITLES."""
    verdict = VERDICTS.get(remedy["verdict"], UNKNOWN)
    return [title(remedy), saving(remedy), moved(remedy), outputs(remedy), verdict]


def headline(data: Entry) -> str:
    """Where most of the time goes, and what helps most."""
    imports = sum(phase["ms"] for phase in data["phases"] if phase["id"].startswith("import-"))
    others = [(x["ms"], x["id"]) for x in data["phases"] if not x["id"].startswith("import-")]
    ms, name = max([(imports, "imports"), *others])
    text = f"{ms / data['total_ms']:.0%} of it goes to {name}."
    if best := next((each for each in data["remedies"] if each["id"] == data["best"]), None):
        return f"{text} The best remedy, “{title(best)}”, saves {duration(best['saved_ms'])}."
    if any(each["verdict"] == "unknown" for each in data["remedies"]):
        return f"{text} It takes two processes or more to tell a saving from noise."
    if data["remedies"]:
        return f"{text} No remedy was shown to save time with equal outputs."
    return text


def explain(remedy: Entry) -> str:
    sentences = [remedy["reason"], REMEDIES.get(remedy["id"], ("", ""))[1]]
    if remedy["moved_ms"] and remedy["verdict"] != "wrong":
        places = f"mostly from {remedy['moved_from']} to {remedy['moved_to']}"
        sentences.insert(0, f"{moved(remedy)} only moved, {places}.")
    return " ".join(text.rstrip(".") + "." for text in sentences if text)


def table(result: Result) -> list[list[Any]]:
    data = result.data
    rows = _loader_rows("usual", data)
    for each in data["imports"]:
        rows.append({"row": "import", "id": each["name"], "loader": "usual", "ms": each["ms"]})
        rows[-1]["note"] = each["phase"]
    for remedy in data["remedies"]:
        rows.append({key: remedy[key] for key in ("id", *_FIGURES, *_FACTS)})
        rows[-1] |= {"row": "remedy", "loader": remedy["id"], "note": remedy["reason"]}
        rows += _loader_rows(remedy["id"], remedy)
    for each in data["not_applicable"]:
        rows.append({"row": "not-applicable", "id": each["id"], "note": each["reason"]})
    fixed = {"torch": result.environment and result.environment.torch}
    if conditions := result.conditions:
        fixed |= {"model": conditions.model.name, "device": conditions.device.id}
        fixed["device_name"] = conditions.device.name
        fixed["input"] = describe_inputs(conditions.workload.inputs)
    return [list(COLUMNS), *([{**row, **fixed}.get(key) for key in COLUMNS] for row in rows)]


def _loader_rows(name: str, loader: Entry) -> list[Entry]:
    if not loader["trials"]:
        return []
    total = {key: loader[f"total_{key}"] for key in ("ms", "min_ms", "max_ms")}
    rows = [{"row": "phase", **phase} for phase in loader["phases"]]
    rows.append({"row": "total", "id": "total", **total})
    return [{**row, "loader": name, "processes": len(loader["trials"])} for row in rows]


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["coldstart"].part("command")._format(result),
    table,
    lambda result: PROBES["coldstart"].part("blocks").blocks(result),
)
