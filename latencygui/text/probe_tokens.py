"""Gives the token times of a probe's result as cells of a table, and as columns of a CSV."""

from latencygui.stats.probe_tokens import TokenTimes
from latencygui.text.wording import UNKNOWN, duration, significant

TIME_TITLES = ("First token", "Each token", "Tokens/s")
TITLES = (*TIME_TITLES, "Prompt tokens", "New tokens")
TOKEN_COLUMNS = ("prompt_tokens", "new_tokens", "first_token_ms", "token_ms", "tokens_per_s")


def token_cells(times: TokenTimes | None) -> dict[str, str]:
    """Returns each figure by its title."""
    if times is None:
        return dict.fromkeys(TITLES, UNKNOWN)
    cells = (
        duration(times.first_token_ms),
        duration(times.token_ms.median),
        significant(times.tokens_per_s) if times.tokens_per_s else UNKNOWN,
        f"{times.prompt_tokens:,}" if times.prompt_tokens else UNKNOWN,
        f"{times.new_tokens:,}",
    )
    return dict(zip(TITLES, cells, strict=True))


def token_record(times: TokenTimes | None) -> dict[str, float | None]:
    if times is None:
        return dict.fromkeys(TOKEN_COLUMNS)
    values = vars(times) | {"token_ms": times.token_ms.median}
    return {key: values[key] for key in TOKEN_COLUMNS}
