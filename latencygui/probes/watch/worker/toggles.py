"""Converts the card's toggles to and from a mode's bits, and says why one cannot work."""

from latencygui.probes.watch.spec import Toggles
from latencygui.probes.watch.worker import channel as layout

_BITS = (layout.SYNCHRONIZES, layout.RECORDS_EVENTS, layout.EMPTIES_CACHE)
_BENCHMARK = (
    "cuDNN keeps the plans that a thread has made, so a change now would do nothing. "
    "Set it in the script, before the first call."
)


def toggle_bits(*states: bool) -> int:
    return sum(bit for bit, is_on in zip(_BITS, states, strict=True) if is_on)


def toggles_of(mode: int) -> Toggles:
    return Toggles(*(bool(mode & bit) for bit in _BITS))


def why_inert(mode: int) -> dict[str, str]:
    keys = (*vars(Toggles()), "cudnn_benchmark")
    if not mode & layout.USES_GPU:
        return dict.fromkeys(keys, "The script has used no CUDA GPU.")
    reasons = {"cudnn_benchmark": _BENCHMARK}
    if mode & layout.HAS_UNSEEN_WORK:
        reasons["cuda_events"] = "The script's work is on more than one CUDA GPU, or not on one."
    elif mode & layout.SYNCHRONIZES:
        reasons["cuda_events"] = "With synchronize on, the host clock is the true cost."
    return reasons
