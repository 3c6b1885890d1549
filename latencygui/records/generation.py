"""Describes a request to a model that generates, and what its tokens showed."""

from collections.abc import Collection
from dataclasses import dataclass, replace

MOST_TOKENS = 8192
MOST_PROMPT_TOKENS = 1_048_576

RequestSize = tuple[int, int, int]  # its rows, and the tokens of its prompt and its answer


@dataclass(frozen=True)
class Request:
    """Asks for exactly `new_tokens`, after at most one of the three kinds of prompt."""

    new_tokens: int
    prompt: str | None = None
    prompt_file: str | None = None  # text, or a WAV
    prompt_tokens: int | None = None


@dataclass(frozen=True)
class Decoding:
    """Holds what the library was seen to do in a request."""

    batch: int | None = 1  # None if it varies, or is not known
    prompt_tokens: int | None = None  # None for sound or a picture, or if it varies
    context: int | None = None  # the most positions that the model takes
    uses_cache: bool = True
    cache_bytes: int | None = None  # after the last token
    step_bytes: int | None = None  # of the weights that are read for one token
    offloaded: tuple[str, ...] = ()  # where some layers wait between uses: cpu or disk
    offloaded_bytes: int = 0
    # This is how long a GPU worked on after Python had launched a token's last layer.
    lag_ms: float | None = None
    is_irregular: bool = False  # The steps were not those of one request, with one token each.
    prompts_vary: bool = False  # in rows or length
    detects_language: bool = False  # from the sound, in a run of the encoder of its own

    def across(self, sizes: Collection[RequestSize]) -> "Decoding":
        """Leaves out what the first request showed, where requests of these sizes differ in it."""
        if len(sizes) < 2:
            return self
        rows_vary, lengths_vary, _ = (len(set(each)) > 1 for each in zip(*sizes, strict=True))
        return replace(
            self,
            batch=None if rows_vary else self.batch,
            prompt_tokens=None if lengths_vary else self.prompt_tokens,
            cache_bytes=None,
            prompts_vary=rows_vary or lengths_vary,
        )


@dataclass(frozen=True)
class GeneratedText:
    text: str
    is_private: bool = False  # It repeats or continues the user's own data.


@dataclass(frozen=True)
class FreshLengths:
    """Compares prompt lengths that the process had not met with a repeat of each. Medians."""

    lengths: tuple[int, ...]
    token_ms: float
    repeated_token_ms: float
    first_token_ms: float
    repeated_first_token_ms: float
