"""Lays out the shared memory between the script's process and the worker that reads its marks.

Writing a mark takes no system call, and what was written survives the script's death. The memory
is that of the worker's sample ring, which a probe has no other use for.
"""

import mmap
import struct
from pathlib import Path

from latencygui.protocol.ring import HEADER_BYTES

CAPACITY = 1 << 17
MOST_SITES = 200_000

# A mark has its track (a thread or a task), the host's time, the GPU's, its code, and the lap
# of the ring. The lap comes last, and tells the reader that the rest is there.
MARK = struct.Struct("<qqqii")
MARK_FIELDS = [("track", "<i8"), ("host", "<i8"), ("gpu", "<i8"), ("code", "<i4"), ("lap", "<i4")]
# In place of the GPU's time: there is none; it is still to come; it never will; it stood still.
NO_GPU, PENDING, LOST, UNCHANGED = -1, -2, -3, -4

# A code is one of these operations, plus a site or another number shifted by OPERATION_BITS.
OPERATION_BITS = 4
AT = 0  # a statement begins
BACK = 1  # it goes on, after its body or a `yield`
ENTER = 2  # a function or a module begins, and so does its first statement
LEAVE = 3
SUSPEND = 4  # a generator yields
TURN = 5  # a loop fetches its next item, or tests its condition
EMPTY_CACHE = 6  # the toggle's call begins
PAUSE = 7  # the time until the track's next mark is ours
NOTE = 8  # the note with this number belongs to the running statement
MODE = 9  # these bits hold from now on
GO_ON = 10  # ends a pause inside a statement

# The bits of a mode. The first three are the toggles, and are set only while a GPU is in use.
SYNCHRONIZES, RECORDS_EVENTS, EMPTIES_CACHE, USES_GPU, HAS_UNSEEN_WORK = 1, 2, 4, 8, 16
TOGGLE_BITS = SYNCHRONIZES | RECORDS_EVENTS | EMPTIES_CACHE

# Slots of `controls`. The worker writes the first five.
TAKEN = 0  # marks that it has read
TOGGLES = 1
PASS_SITE = 2
PINNED_SITE = 3  # the user chose this one, so its marks stay on
STOP = 4
MARK_NS = 5  # what a mark has lately cost the script
BACKWARD_NS = 6  # when gradients were last asked for; 1 if never, and 0 if we cannot tell

_CONTROLS_AT = HEADER_BYTES
MARKS_AT = _CONTROLS_AT + 64
_SWITCHES_AT = MARKS_AT + CAPACITY * MARK.size


class Channel:
    def __init__(self, ring_path: Path) -> None:
        with ring_path.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)
        view = memoryview(self.memory)
        self.controls = view[_CONTROLS_AT:MARKS_AT].cast("q")
        self.gpu_times = view[MARKS_AT:_SWITCHES_AT].cast("q")[2::4]
        # One byte for each site: a loop or a function whose marks are off. They never go on again.
        self.is_off = view[_SWITCHES_AT : _SWITCHES_AT + MOST_SITES]
        self.ring_path = ring_path
        self.notes_path = ring_path.with_name("notes")
        self.options_path = ring_path.with_name("options")


def has_events(mode: int) -> bool:
    return mode & (RECORDS_EVENTS | SYNCHRONIZES | HAS_UNSEEN_WORK) == RECORDS_EVENTS
