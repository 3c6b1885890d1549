"""Stands in for CUDA's graphs on a CPU: a replay runs the captured operators, and no Python."""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# On a GPU these wait for the device or copy from the host, which a capture forbids.
FORBIDDEN = ("_local_scalar_dense", "nonzero", "lift_fresh", "equal", "masked_select")


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket.__name__ not in FORBIDDEN, f"{operator} in a capture"
        if operator._schema.is_mutable:
            self.overwritten.append((args[0], args[0].clone()))
        output = operator(*args, **kwargs or {})
        self.calls.append((operator, args, kwargs or {}, output))
        return output

    def replay(self):
        for operator, args, kwargs, output in self.calls:
            again = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(output), tree_leaves(again), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextlib.contextmanager
def capture(graph, stream):
    with graph:
        yield
    for tensor, values in reversed(graph.overwritten):  # A capture runs nothing.
        tensor.copy_(values)


def graphs_on_cpu():
    idle = {name: mock.MagicMock() for name in ("device", "stream", "Stream", "current_stream")}
    return mock.patch.multiple(
        torch.cuda, CUDAGraph=Graph, graph=capture, Event=mock.Mock(), **idle
    )
