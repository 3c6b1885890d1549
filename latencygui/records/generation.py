"""Describes a request to a model that generates, and what its tokens showed."""

from dataclasses import dataclass

MOST_TOKENS = 8192
MOST_PROMPT_TOKENS = 1_048_576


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

    batch: int = 1
    prompt_tokens: int | None = None  # None for sound or a picture
    context: int | None = None  # the most positions that the model takes
    uses_cache: bool = True
    cache_bytes: int | None = None  # after the last token
    step_bytes: int | None = None  # of the weights that are read for one token
    offloaded: tuple[str, ...] = ()  # where some layers wait between uses: cpu or disk
    offloaded_bytes: int = 0
    # This is how long a GPU worked on after Python had launched a token's last layer.
    lag_ms: float | None = None
    is_irregular: bool = False  # The steps were not those of one request, with one token each.


@dataclass(frozen=True)
class GeneratedText:
    text: str
    is_private: bool = False  # It repeats or continues a file of the user's.


@dataclass(frozen=True)
class FreshLengths:
    """Compares prompt lengths that the process had not met with a repeat of each. Medians."""

    lengths: tuple[int, ...]
    token_ms: float
    repeated_token_ms: float
    first_token_ms: float
    repeated_first_token_ms: float
