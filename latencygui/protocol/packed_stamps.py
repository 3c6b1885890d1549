"""Rearranges rows of the ring so that they compress well, and loses nothing.

Each stamp becomes its distance from the one before, and the bytes of all rows are sorted by their
position. What is left is mostly zeros: about 4 bytes of a row's 40 for a fast model.
"""

import numpy as np

from latencygui.protocol.ring import ROW, ROW_FIELDS
from latencygui.records.samples import Rows


def pack_stamps(rows: Rows) -> bytes:
    rows = rows.copy()
    rows["t"] = np.diff(rows["t"].ravel(), prepend=0).reshape(-1, 4)
    return rows.view(np.uint8).reshape(-1, ROW.size).T.tobytes()


def unpack_stamps(data: bytes) -> Rows:
    by_row = np.frombuffer(data, np.uint8).reshape(ROW.size, -1).T.copy()
    rows = by_row.reshape(-1).view(ROW_FIELDS)
    rows["t"] = rows["t"].ravel().cumsum().reshape(-1, 4)
    return rows
