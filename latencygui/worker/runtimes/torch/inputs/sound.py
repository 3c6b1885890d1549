"""Holds the code that reads a WAV. The standard library's reader refuses floating samples."""

READ_WAV_CODE = """\
def read_wav(path, rate, most_s=None):
    import pathlib, struct
    import numpy as np

    data, chunks, at = pathlib.Path(path).read_bytes(), {}, 12
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        if name == b"data" and not size:  # A recorder that streams leaves it open.
            size = len(data)
        chunks.setdefault(name, data[at + 8 : at + 8 + size])
        at += 8 + size + size % 2
    if not chunks.keys() >= {b"fmt ", b"data"}:
        raise ValueError("it is cut off, or its bytes are in an unusual order")
    kind, channels, own_rate, _, frame, _ = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
    kind = struct.unpack_from("<H", chunks[b"fmt "], 24)[0] if kind == 0xFFFE else kind
    width, raw = frame // channels, chunks[b"data"][: len(chunks[b"data"]) // frame * frame]
    raw = raw[: most_s and most_s * own_rate * frame]
    if kind == 3:
        samples = np.frombuffer(raw, f"<f{width}")
    elif kind == 1 and width == 1:
        samples = np.frombuffer(raw, np.uint8) / 128 - 1
    elif kind == 1:
        padded = np.pad(np.frombuffer(raw, np.uint8).reshape(-1, width), ((0, 0), (4 - width, 0)))
        samples = padded.view("<i4") / 2**31
    else:
        raise ValueError("its samples are compressed")
    mono = samples.reshape(-1, channels).mean(axis=1)
    length = round(len(mono) * (rate or own_rate) / own_rate)
    if length and length != len(mono):
        mono = np.fft.irfft(np.fft.rfft(mono), length) * length / len(mono)
    return mono.astype(np.float32)
"""
