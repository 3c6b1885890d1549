"""Watches planted loops on a real GPU."""

import json

import numpy as np
import pytest
from watch_scripts import findings, line, tops_ms, write

pytestmark = pytest.mark.cuda

START = """
    import json, statistics, sys, threading, time, torch
    from torch import nn
    torch.set_grad_enabled(False)
    big = nn.Sequential(*[nn.Linear(4096, 4096) for _ in range(4)]).cuda()
    x = torch.randn(4096, 4096, device="cuda")
    big(x)
    torch.cuda.synchronize()
"""

SERIAL = """
    frame, small = torch.randn(6000, 4096), nn.Linear(4096, 4096).cuda()
    def alone(step):
        times = []
        for _ in range(20):
            torch.cuda.synchronize()
            began = time.perf_counter()
            step()
            torch.cuda.synchronize()
            times.append((time.perf_counter() - began) * 1e3)
        return statistics.median(times)
    steps = {"upload": lambda: frame.cuda(), "big": lambda: big(x), "small": lambda: small(x)}
    before, began = {name: alone(step) for name, step in steps.items()}, []
    for _ in range(100):
        began.append(time.perf_counter())
        upload = frame.cuda()
        small_out = small(x)
        big_out = big(small_out)[0]
        kept = big_out[big_out > 0].cpu()
    began.append(time.perf_counter())
    known = {name: sorted([before[name], alone(step)]) for name, step in steps.items()}
    print(json.dumps([known, began]))
"""


@pytest.fixture
def watch(command, tmp_path):
    def run(text, *options):
        done = command("watch", "--json", *options, write(tmp_path, START + text))
        assert done.returncode == 0 and "missing" not in str(done.document["notes"]), done.stderr
        found = done.document
        print(found["pass_ms"], found["notes"], found["findings"], done.stderr[:300])
        print([(each["line"], each["host_ms"], each["cost_ms"]) for each in found["statements"]])
        return found | {"printed": done.stderr}

    return run


def ids(found):
    return [id for id, _ in findings(found) if id != "first-call"]


def test_each_planted_statement_costs_what_it_does_alone(watch):
    found = watch(SERIAL)
    known, began = json.loads(found["printed"].splitlines()[-1])
    left_out = [*range(found["runs"][0]["warmup_iterations"]), 2, 5, 10]  # We inspect those three.
    pass_ms = np.delete(np.diff(began), left_out).mean() * 1e3
    print(known, pass_ms)
    assert tops_ms(found) == pytest.approx(pass_ms, rel=0.02)
    for name, text in (("upload", "upload ="), ("small", "small_out ="), ("big", "big_out =")):
        least, most = known[name]  # alone, before the loop and after it
        assert 0.9 * least < line(found, text)["cost_ms"] < 1.1 * most, name
    assert line(found, "kept")["host_ms"] > 10 * line(found, "kept")["cost_ms"]
    assert ids(found) == ["slow-upload", "absorbs-wait"]


def test_a_loop_that_never_waits_gets_the_cost_that_synchronize_shows(watch):
    loop = "    for _ in range(60):\n        big(x)\n"
    plain, waiting = watch(loop), watch(loop, "--sync", "--empty-cache")
    assert plain["pass_ms"] == pytest.approx(line(waiting, "big(x)")["host_ms"], rel=0.05)
    assert ids(plain) == ids(waiting) == []


def test_streams_graphs_and_the_compiler_run_as_alone(watch):
    text = """
    side, graph, small = torch.cuda.Stream(), torch.cuda.CUDAGraph(), nn.Linear(4096, 4096).cuda()
    def step():
        for _ in range(2):
            out = small(x)
        return out
    step()
    with torch.cuda.graph(graph):
        out = step()
    compiled = torch.compile(lambda: step().sum(), backend="cudagraphs", fullgraph=True)
    for _ in range(40):
        graph.replay()
        compiled()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            big(x)
        torch.cuda.synchronize()
    """
    found = watch(text)
    replay_ms = line(found, "replay")["cost_ms"]
    assert line(found, "big(x)")["cost_ms"] == pytest.approx(2 * replay_ms, rel=0.15)
    assert line(found, "synchronize")["cost_ms"] < 0.1 * replay_ms


CONVOLUTION = "    net = nn.Sequential(*[nn.Conv2d(64, 64, 3) for _ in range(3)]).cuda()\n"
CAUSES = {
    "model-on-cpu": """
    big, row = big.cpu(), torch.randn(256, 4096)
    for _ in range(12):
        big(row).cuda()
    """,
    "starved": """
    def load():
        time.sleep(0.03)
    for _ in range(20):
        load()
        big(x)
        torch.cuda.synchronize()
    """,
    "new-thread": """
    def handle():
        with torch.no_grad():
            net(x.view(4, 64, 256, 256))
            torch.cuda.synchronize()
    for _ in range(10):
        request = threading.Thread(target=handle)
        request.start()
        request.join()
    """,
    "new-shapes": """
    torch.backends.cudnn.benchmark = True
    for n in range(28):
        net(torch.empty(1, 64, 64 + n % 7, 64, device="cuda"))
        torch.cuda.synchronize()
    """,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_cause_is_named(watch, cause):
    assert ids(watch(CONVOLUTION + CAUSES[cause])) == [cause]


def test_a_device_assert_keeps_the_passes_before_it(command, tmp_path):
    text = (
        START
        + """
    for n in range(30):
        big(x)
        x[torch.tensor([n // 20 * 10**6], device="cuda")].sum().item()
    """
    )
    done = command("watch", "--json", write(tmp_path, text))
    assert done.returncode == 3 and 15 <= done.document["loop"]["passes"] <= 21
    assert "latencygui/probes" not in done.stderr
