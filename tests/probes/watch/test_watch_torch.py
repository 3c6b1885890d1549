"""Watches scripts that use the real torch."""

import subprocess
import sys

from watch_scripts import findings, line, write

CARELESS = """
    import io, sys, torch
    from torch import nn
    from torch.utils.data import DataLoader
    def build():
        return nn.Sequential(nn.Linear(512, 512), nn.BatchNorm1d(512), nn.Dropout())
    def block(x):
        return x + 1
    trained, compiled = build(), torch.compile(block, backend="eager", dynamic=False)
    trained(torch.ones(2, 512)).sum().backward()
    for n in range(12):
        model = build()
        trained(torch.ones(2, 512))
        compiled(torch.ones(min(n, 3) + 1))
        with torch.no_grad():
            model.eval()(torch.ones(2, 512))
"""


def test_a_careless_loop_gets_each_cause_at_its_line(command, tmp_path):
    found = command("watch", "--json", write(tmp_path, CARELESS)).document
    expected = [("built-in-loop", 5), ("train-mode", 12), ("grad-left-on", 12), ("new-shapes", 13)]
    assert [each for each in findings(found) if each[0] != "first-call"] == expected
    assert found["environment"]["torch"] and not found["notes"]


TRAINING = """
    import sys, time, torch
    from torch import nn
    from torch.utils.data import DataLoader, Dataset
    class Rows(Dataset):
        def __len__(self):
            return 24
        def __getitem__(self, index):
            return torch.randn(8)
    class Net(nn.Linear):
        def forward(self, x):
            for _ in range(3):
                x = nn.functional.dropout(super().forward(x))
            return x
    def scale(x):
        for _ in range(2):
            x = x * 2
        return x
    def wrapped(x):
        return scale(x) + 1
    def count_graphs(graph, inputs):
        print("compiled", len(graph.graph.nodes))
        return graph
    torch.manual_seed(0)
    net, scripted = Net(8, 8), torch.jit.script(scale)
    compiled = torch.compile(lambda x: wrapped(x), backend=count_graphs, fullgraph=True)
    compiled(torch.ones(2, 8))
    for _ in range(3000):
        wrapped(1)
    slow = lambda _: time.sleep(0.15)
    loader = DataLoader(Rows(), 2, num_workers=1, worker_init_fn=slow, persistent_workers=KEEPS)
    for epoch in range(4):
        for x in loader:
            x = scripted(compiled(x))
            loss = net(x).sum()
            loss.backward()
        print(loss.item())
"""


def test_training_runs_as_it_does_alone_and_its_loader_is_blamed(command, tmp_path):
    script = write(tmp_path, TRAINING.replace("KEEPS", "False"))
    alone = subprocess.run([sys.executable, script], capture_output=True, text=True)
    done = command("watch", "--json", script)
    assert alone.stdout.count("compiled") == 1 and alone.returncode == 0
    assert sorted(done.stderr.splitlines()) == sorted((alone.stdout + alone.stderr).splitlines())
    found = done.document
    assert (found["loop"]["line"], found["loop"]["passes"]) == (32, 48)
    assert line(found, "loss = net")["calls_model"]
    assert {each["function"] for each in found["statements"]} <= {"", "__len__"}
    assert [each for each in findings(found) if each[0] != "first-call"] == [("starved", 32)]


def test_sound_training_gets_no_finding(command, tmp_path):
    lines = TRAINING.replace("KEEPS", "True").replace("0.15", "0").splitlines()
    text = "\n".join(each for each in lines if "compiled" not in each)
    found = command("watch", "--json", write(tmp_path, text)).document
    assert [each for each in findings(found) if each[0] != "first-call"] == []
    assert found["loop"]["passes"] == 48
