"""Puts page faults into words, for the finding and for the probes that time in rounds."""

from collections.abc import Mapping

from latencygui.records.page_faults import Paging

KEEP_MEMORY = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000"


def paging_text(paging: Paging) -> str:
    return (
        f"there were {paging.faults:,.0f} a call, and {paging.system_share:.0%} of the "
        "processor time went to the operating system"
    )


def paging_notes(by_name: Mapping[str, Paging | None]) -> list[str]:
    """Returns a note on the sides, points or candidates that page faults slowed, if any."""
    paged = {name: paging for name, paging in by_name.items() if paging}
    if not paged:
        return []
    worst = max(paged, key=lambda name: paged[name].system_share)
    which = f" ({worst} most)" if len(paged) > 1 else ""
    return [
        f"Page faults slowed {', '.join(paged)}{which}: {paging_text(paged[worst])}. "
        "That is part of the cost, and can differ from one process to the next. "
        f"To keep freed memory instead, run with {KEEP_MEMORY}."
    ]
