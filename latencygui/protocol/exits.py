"""Says how a process ended."""

import signal

KILLED = -9  # by SIGKILL, which Windows has no name for
_WINDOWS_CRASHES = 0xC0000000  # exit statuses from here on are exceptions


def has_crashed(status: int) -> bool:
    return not 0 <= status < _WINDOWS_CRASHES


def describe_exit(status: int) -> str:
    """Returns words such as "exit status 3" or "Segmentation fault"."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"{status:#X}" if has_crashed(status) else f"exit status {status}"
