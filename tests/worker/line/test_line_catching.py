"""Which call a line gives, how it is then made, and what is left of the script."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from line_scripts import write_script

from latencygui.records.errors import Failure
from latencygui.worker.line.statement import Statement

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="its cases are forked")

PLAIN = {
    "name": "net",
    "x": 1,
    "cache": None,
    "scale": 1,
    "dtype": "torch.float32",
    "training": True,
    "grad": True,
    "inference": False,
    "keeps_casts": False,
    "threads": 1,
    "watched": False,
}
# Each has a script, and how its call differs from PLAIN.
CALLS = {
    "several lines": (
        """
        net(x * 0)
        y = net(
            x,
            scale=3,  # here
        )
        """,
        {"scale": 3},
    ),
    "through a function": (
        """
        @torch.no_grad()
        def predict(x):
            return net(nn.Identity()(x))
        net.eval()
        predict(x * 5)
        predict(x * 2)  # here
        """,
        {"x": 2, "grad": False, "training": False},
    ),
    "forward": (
        """
        net.register_forward_pre_hook(lambda module, args: args[0] * 9)
        run = net.forward
        run(x, scale=2)  # here
        """,
        {"scale": 2},
    ),
    "a call of its own": (
        """
        class Doubling(Net):
            def __call__(self, x):
                return super().__call__(x * 2)
        Doubling()(x)  # here
        """,
        {"x": 2},
    ),
    "inside a forward": (
        """
        class Outer(nn.Module):
            def forward(self, x):
                return net(x * 3)  # here
        Outer()(x)
        """,
        {"x": 3},
    ),
    "loss": ("nn.MSELoss()(net(x), x).backward()  # here", {}),
    "larger last": (
        """
        body = Net("body", 64)
        if body(net(x) * 0 + 7).sum():  # here
            pass
        """,
        {"name": "body", "x": 7},
    ),
    "a larger one elsewhere": (
        """
        other = Net("other", 64)
        def step():
            net.eval()(x, [0])
            net.train()
        step()  # here
        """,
        {"cache": 1, "training": False},
    ),
    "a pool": (
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        net(x * 0)
        pool.submit(int).result()
        later = pool.submit(net, x * 4)  # here
        later.result()
        open("saved", "w")
        """,
        {"x": 4},
    ),
    "a thread that outlives the script": (
        """
        def handle():
            time.sleep(0.05)
            with torch.inference_mode():
                net(x)  # here
        threading.Thread(target=handle).start()
        """,
        {"inference": True, "grad": False},
    ),
    "async": (
        """
        import asyncio
        async def main():
            net(x)  # here
        asyncio.run(main())
        """,
        {},
    ),
    "autocast in the loop": (
        """
        torch.set_num_threads(2)
        for _ in range(2):
            with torch.autocast("cpu"):
                net(x)  # here
        """,
        {"dtype": "torch.bfloat16", "threads": 2},
    ),
    "autocast around the loop": (
        """
        def step():
            net(x)  # here
        with torch.autocast("cpu"):
            for _ in range(2):
                step()
        """,
        {"dtype": "torch.bfloat16", "keeps_casts": True},
    ),
    "much to stop": (
        """
        import atexit, signal
        def tick():
            try:
                while True:
                    ticks.append(time.sleep(0.001))
            finally:
                open("saved", "w")
        if sys.argv[0] != "shown.py":
            threading.Thread(target=tick, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: open("saved", "w"))
        atexit.register(open, "saved", "w")
        try:
            for batch in torch.utils.data.DataLoader(x, 2, num_workers=1):
                try:
                    net(batch)  # here
                except:
                    open("saved", "w")
        finally:
            open("saved", "w")
        """,
        {},
    ),
}
OTHERS = {
    "profiled": """
        import cProfile
        from torch.utils.flop_counter import FlopCounterMode
        with cProfile.Profile(), torch.profiler.profile(), FlopCounterMode():
            net(x)  # here
        """,
    "served by a thread": """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        class Asks(nn.Module):
            def forward(self, x):
                return pool.submit(net, x).result()
        Asks()(x)  # here
        """,
    "compiled": """
        def backend(graph, examples):
            return lambda *args: ticks.append(0) or graph(*args)
        fast = torch.compile(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), backend=backend)
        fast(x)  # here
        """,
    "compiled function": """
        def backend(graph, examples):
            return lambda *args: ticks.append(0) or graph(*args)
        layer = nn.Linear(4, 4)
        @torch.compile(backend=backend, fullgraph=True)
        def step(x):
            return layer(x).relu()
        step(x)  # here
        """,
    "scripted": """
        scripted = torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.ReLU()))
        scripted.forward(x)  # here
        """,
    "traced": "torch.jit.trace(nn.Sequential(nn.Linear(4, 4)), x)(x)  # here",
    "overridden": "net(x)  # here",
    "imported": "import helper\nhelper.run(net, x * int(sys.argv[1]))\n# here",
    "never reached": "net(x)\nif not net:\n    net(x)  # here",
    "no module": "while True:\n    y = net(x)\n    y.sum()  # here",
    "hangs": "time.sleep(50)\nnet(x)  # here",
    "raises": "open(sys.argv[1])\nnet(x)  # here",
    "exits": "sys.exit('no camera')\nnet(x)  # here",
    "argparse": "import argparse\nargparse.ArgumentParser().parse_args()\nnet(x)  # here",
}
SETTINGS = {"overridden": {"grad": False, "threads": 2, "dtype": "float64"}}
ARGUMENTS = {"raises": ["hunter2"], "argparse": ["--key=hunter2"], "imported": ["6"]}
HELPER = "def run(net, x):\n    return net(x)  # here\n"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    cases = {}
    for name, body in ({name: each[0] for name, each in CALLS.items()} | OTHERS).items():
        folder = tmp_path_factory.mktemp("line")
        request = {"source": write_script(folder, body)}
        request["script_arguments"] = ARGUMENTS.get(name, [])
        if name == "imported":
            source = write_script(folder, HELPER, head="", name="helper.py")
            request |= {"source": source, "script": "script", "script_is_module": True}
        cases[name] = {
            "folder": str(folder),
            "request": request,
            "settings": SETTINGS.get(name, {}),
            "timeout_s": {"hangs": 0.3, "no module": 9}.get(name, 50),
        }
    subprocess.run(
        [sys.executable, Path(__file__).with_name("catch_each.py")],
        input=json.dumps(list(cases.values())).encode(),
        env={**os.environ, "PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )
    return {name: Path(case["folder"]) for name, case in cases.items()}


@pytest.fixture
def outcome(outcomes):
    return lambda name: json.loads((outcomes[name] / "outcome.json").read_text())


@needs_fork
@pytest.mark.parametrize("name", CALLS)
def test_we_and_the_shown_code_call_it_as_the_script_does(outcomes, outcome, name):
    found, wanted = outcome(name), PLAIN | CALLS[name][1]
    assert found["timed"] == [wanted] * 3
    assert found["shown"] == [wanted] * 2
    assert not found["leftovers"] and not (outcomes[name] / "saved").exists()


@needs_fork
def test_the_notes_say_which_module_and_whether_it_had_run(outcome):
    def notes(name):
        return " ".join(outcome(name)["model"]["notes"])

    assert "calls body (Net) in train mode, with gradients. It also calls net;" in notes(
        "larger last"
    )
    assert not outcome("loss")["earlier"] and "already" not in notes("loss")
    assert "already" in notes("several lines") and "already" in notes("a larger one elsewhere")


@needs_fork
def test_settings_override_the_script_and_the_notes_say_so(outcome):
    found = outcome("overridden")
    wanted = PLAIN | {"grad": False, "threads": 2, "dtype": "torch.float64"}
    assert found["timed"][0] == found["shown"][0] == wanted
    assert "Unlike the script, this has gradients off, threads=2 for 1." in found["model"]["notes"]


@needs_fork
def test_profilers_are_ended_and_a_thread_that_serves_the_model_is_not(outcome):
    assert outcome("profiled")["timed"] == [PLAIN] * 3
    assert len(outcome("served by a thread")["timed"]) == 3


@needs_fork
def test_compiled_code_is_timed_compiled(outcome):
    for name, kind in (("compiled", "Sequential"), ("compiled function", "step")):
        found = outcome(name)
        assert (found["model"]["name"], found["leftovers"]) == (kind, 3)  # a tick for each call
        assert "shown" in found
    assert "'TopLevelTracedModule'" in outcome("traced")["code"]
    assert outcome("scripted")["model"]["parameters"] == 20 and "shown" in outcome("scripted")


@needs_fork
def test_the_line_may_be_in_a_file_that_a_module_imports(outcome):
    assert outcome("imported")["timed"][0] == outcome("imported")["shown"][0] == PLAIN | {"x": 6}


@needs_fork
@pytest.mark.parametrize(
    ("name", "id", "words"),
    [
        ("never reached", "usage", "never reached: the script ran to its end. These lines"),
        ("no module", "usage", "calls no module: the script went round a loop"),
        ("no module", "usage", "These lines call a module: script.py:7 (Net)"),
        ("hangs", "usage", "never reached: after 0.3 s the script was at script.py:6."),
        ("raises", "model-failed", "failed with FileNotFoundError"),
        ("exits", "model-failed", "exit status 1 (no camera)"),
        ("argparse", "usage", "unrecognized arguments: --key=…). Give them after --"),
    ],
)
def test_a_line_without_a_call_gets_the_cause(outcome, name, id, words):
    found = outcome(name)
    assert found["id"] == id and words in found["text"] and "hunter2" not in found["text"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("f()\n", 2, "has no line 2: it ends at line 1"),
        ("f()\n", 0, "has no line 0"),
        ("f()\nif a:\n    # why\n\n    g()\n", 3, "the nearest calls are at 1 and 5"),
        ("f(\n", 1, "is not valid Python"),
    ],
)
def test_a_line_without_a_statement_is_refused_before_anything_runs(tmp_path, text, line, words):
    (tmp_path / "a.py").write_text(text)
    with pytest.raises(Failure, match=words) as raised:
        Statement(tmp_path / "a.py", line)
    assert raised.value.is_bad_input


def test_every_line_can_be_marked(tmp_path):
    text = (
        '"""Text."""\nfrom __future__ import annotations\n@f()\nclass A(f()):\n    b = f()\n'
        "match f():\n    case 1: f()\ntry: f()\nexcept f(): pass\nif f(): pass\nelif f(): pass\n"
        "for a in f(): pass\nelse: f()\nwith f(): pass\nwhile f(): pass\n"
    )
    (tmp_path / "a.py").write_text(text)
    for line in (1, 2, *range(4, 16)):
        statement = Statement(tmp_path / "a.py", line)
        assert line in statement.lines and statement.with_marks("a.py").co_consts[0] == "Text."
