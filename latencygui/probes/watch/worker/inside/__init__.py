"""Runs in the script's own process, so it does little, and imports neither torch nor numpy.

`rewriter` puts calls of `hooks` into the script's files. Those write to the channel through
`marker`, which takes the GPU's time from `gpu_clock`. `closer_look` and `rare_events` add notes.
"""
