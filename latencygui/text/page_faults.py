"""Page faults in words, for the finding and for the probes that time in rounds."""

from typing import Any

from latencygui.records.page_faults import Paging
from latencygui.records.plain import from_plain

KEEP_MEMORY = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000"


def paging_text(paging: Paging) -> str:
    return (
        f"there were {paging.faults:,.0f} a call, and {paging.system_share:.0%} of the "
        "processor time went to the operating system"
    )


def paging_notes(named: dict[str, dict[str, Any]]) -> list[str]:
    """Of sides, points or candidates by name. Empty if none has a `paging`."""
    paged = {name: each["paging"] for name, each in named.items() if each.get("paging")}
    if not paged:
        return []
    worst = max(paged, key=lambda name: paged[name]["system_share"])
    which = f", and {worst} most" * (len(paged) > 1)
    return [
        f"Page faults slowed {', '.join(paged)}{which}: "
        f"{paging_text(from_plain(Paging, paged[worst]))}. That is part of the cost, and can "
        f"differ from one process to the next. To keep freed memory instead, run with "
        f"{KEEP_MEMORY}."
    ]
