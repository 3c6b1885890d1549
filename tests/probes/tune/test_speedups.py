"""The code of the speed-ups, which the user pastes."""

import contextlib
import json
import subprocess
import sys
import types
from unittest import mock

import pytest
import torch
from torch import nn

from latencygui.probes.tune.recipe import recipe_id
from latencygui.probes.tune.worker.plan import Facts, Standing, recipes
from latencygui.records.speedups import speed_up_code
from latencygui.worker.runtimes.torch.apply_speedups import speed_up


class Sameness(nn.Module):
    """Its output tells which of its inputs are one tensor."""

    def forward(self, query, key, value):
        return query + key + 10 * (query is key) + 100 * (key is value)


def assert_keeps_sameness(faster, device):
    for _ in range(2):
        x, y = torch.randint(5, (2, 1, 2, 3, 3), device=device).float()
        for inputs in ((x, x, x), (x, y, y), (x, y, x.clone())):
            assert torch.equal(faster(*inputs[:2], value=inputs[2]), Sameness()(*inputs))


@pytest.mark.parametrize("name", ["fp16", "bf16", "channels-last"])
def test_a_tensor_that_is_passed_twice_stays_one_under_a_conversion(name):
    assert_keeps_sameness(speed_up(Sameness(), [name], torch.device("cpu"), "float32")[0], "cpu")


@pytest.mark.cuda
@pytest.mark.parametrize("names", [["cuda-graph"], ["fp16", "cuda-graph"]])
def test_a_tensor_that_is_passed_twice_stays_one_under_a_real_graph(names):
    assert_keeps_sameness(speed_up(Sameness(), names, torch.device("cuda"), "float32")[0], "cuda")


def test_a_tensor_that_is_passed_twice_stays_one_under_a_graph():
    calls = []

    def model(*args, **kwargs):
        calls.append((args, kwargs, output := Sameness()(*args, **kwargs)))
        return output

    @contextlib.contextmanager
    def capture(graph, stream):
        yield
        args, kwargs, output = calls[-1]
        graph.replay = lambda: output.copy_(Sameness()(*args, **kwargs))

    cuda = mock.MagicMock(graph=capture, CUDAGraph=types.SimpleNamespace)
    variables = {"torch": types.SimpleNamespace(Tensor=torch.Tensor, clone=torch.clone, cuda=cuda)}
    exec(speed_up_code(["cuda-graph"], "cuda", "float32"), variables)
    assert_keeps_sameness(variables["speed_up"](model), "cpu")
    assert len(calls) == 3 * 3  # one capture for each pattern


# In a process of its own, since torch cannot unset what these lines set.
SWITCHING = """
import json, sys, torch
matmul, found = torch.backends.cuda.matmul, []

def state():
    readings = [getattr(matmul, "fp32_precision", None)]
    for read in (lambda: matmul.allow_tf32, torch.get_float32_matmul_precision):
        try:
            readings.append(read())
        except RuntimeError:
            readings.append("raises")
    return readings

exec(sys.argv[1])
for line in sys.argv[2:]:
    exec(line)
    found.append([state(), speed_up(state)(), state()])
    torch.set_float32_matmul_precision("highest")
print(json.dumps(found))
"""


def test_tf32_is_on_for_the_call_alone_whichever_switch_the_model_has_used():
    lines = ["pass", "matmul.allow_tf32 = True", "torch.set_float32_matmul_precision('medium')"]
    if hasattr(torch.backends.cuda.matmul, "fp32_precision"):
        lines += [f"matmul.fp32_precision = {each!r}" for each in ("tf32", "ieee", "none")]
        lines.append("torch.backends.mkldnn.matmul.fp32_precision = 'bf16'")
    words = [sys.executable, "-c", SWITCHING, speed_up_code(["tf32"], "cuda", "float32"), *lines]
    for before, during, after in json.loads(subprocess.check_output(words)):
        assert during[0] in ("tf32", None) and before == after
        assert during[1] is True or during == before


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_fp32_is_tried_on_any_other_dtype_and_hands_that_dtype_back(dtype):
    def first_step(device, dtype):
        return recipe_id(next(recipes(Facts(device, dtype), Standing(), may_compile=False)))

    assert first_step("cpu", dtype) == "fp32" != first_step("cpu", "float32")
    assert (first_step("cuda", dtype) == "fp32") == (dtype == "float64")
    model, seen = nn.Linear(4, 4).to(getattr(torch, dtype)), []
    model.register_forward_hook(lambda layer, args, output: seen.append(output.dtype))
    x = torch.randn(2, 4).to(model.weight)
    output = speed_up(model, ["fp32"], x.device, dtype)[0](x)
    torch.testing.assert_close(output, model(x), atol=0.02, rtol=0)
    assert seen == [torch.float32, x.dtype]
