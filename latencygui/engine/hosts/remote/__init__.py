"""Runs workers on another machine, through a command prefix. `relay/` is the far end."""

# These are needed without a link too, and importing its modules would slow every start.
CONNECTING, COPYING = "Connecting through", "Copying"  # Stages begin with these.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
