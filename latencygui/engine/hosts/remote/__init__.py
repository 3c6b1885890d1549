"""Runs workers on another machine, through a command prefix. `relay/` is the far end."""
