"""Rewords the command's advice for the window."""

import re

_CONTROLS_FOR_FLAGS = {
    r"with --trust\b": "with the button",
    r"(, as in| with) --arch\b[^,]*?(?=, or |\.$|\. )": " under “Choose its code”",
    r", as in --input\b": " in the Input field, as in",
    r"with --input\b": "in the Input field",
    r"add --send\b": "choose it with Open",
    r"with --python\b": "under “Measure on”",
    r"--device cpu\b": "cpu",
    r"Add --generate N\b": "Press “Generate tokens” on the Latency tab",
    r", as with --generate \d+": " with “Generate tokens” on the Latency tab",
    r"--generate N\b": "“Generate tokens” on the Latency tab",
    r": --prompt-tokens N\b": " under “prompt tokens”",
}


def without_flags(text: str) -> str:
    """Replaces each flag that a cure names with the window's button or field for it."""
    for flag, control in _CONTROLS_FOR_FLAGS.items():
        text = re.sub(flag, control, text)
    return text
