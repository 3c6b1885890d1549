"""Words how far each side's output is from the first's."""

from latencygui.probes.compare.result import UNRELATED, CompareResult, Outputs
from latencygui.text.wording import UNKNOWN, count


def output_cell(found: Outputs | None) -> str:
    if found is None:
        return UNKNOWN
    if found.verdict != "differ" or found.error is None:
        return found.verdict.replace("-", " ")
    return f"{_share(found.error)} of values" if found.is_discrete else f"{found.error:.1e}"


def output_sentences(data: CompareResult) -> list[str]:
    return [output_sentence(each.name, each.outputs) for each in data.comparisons if each.outputs]


def output_sentence(name: str, found: Outputs) -> str:
    if found.verdict == "not-comparable":
        return f"The output of {name} is not comparable: {found.reason.rstrip('.')}."
    text = f"On the same input, the output of {name} "
    where = "" if found.path == "output" else f" (in {found.path})"
    if found.verdict == "identical":
        text += "is identical to side 1's."
    elif found.error is None:
        text += f"differs from side 1's: {found.reason}."
    elif found.is_discrete:
        text += f"differs from side 1's in {_share(found.error)} of its whole numbers{where}."
    else:
        text += f"differs from side 1's by up to {found.error:.1e} of the largest value{where}."
    if found.has_other_weights:
        text += " Their weights differ."
    elif not found.is_discrete and (found.error or 0) >= UNRELATED:
        text += " That is as far apart as unrelated models, or random weights."
    if found.is_made_up:
        text += " That input is made up, since side 1's own gave an output that shows nothing."
    if found.left_out:
        text += f" It has no match for {count(found.left_out, 'other tensor')} of side 1."
    return text


def _share(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else "100%"
