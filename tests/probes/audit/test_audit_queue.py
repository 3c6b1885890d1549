"""The asynchronous paths, through the real command, on a stand-in for the GPU's queue."""

import pytest
from audit_scripts import apply_diff, verdicts, write_script

MISTAKES = """
    import time
    from torch import cuda, launch, state

    for _ in range(3):
        start = time.time()
        launch(100)
        elapsed = time.time() - start
    print("synchronizes", state.synchronizes)

    y = launch(100)
    start = time.time()
    y.cpu()
    elapsed = time.time() - start

    launch(300)
    start = time.time()
    launch(100)
    cuda.synchronize()
    elapsed = time.time() - start

    start = time.time()
    launch(50)
    cuda.synchronize()
    elapsed = time.time() - start

    launch(150)
    start = time.time()
    time.sleep(0.3)
    cuda.synchronize()
    elapsed = time.time() - start
"""


def test_mistakes_are_found_and_the_diff_mends_them(command, tmp_path):
    script = write_script(tmp_path, MISTAKES, queued=True)
    document = command("audit", "--json", "--diff", tmp_path / "fix.diff", script).document
    assert verdicts(document) == ["too-low", "too-high", "too-high", "sound", "unknown"]
    assert "synchronizes 0" in document["output"]
    low, copy, stop_only, _, overlapped = document["timers"]
    assert low["reads_ms"] < 50 and low["true_ms"] == pytest.approx(100, rel=0.05)
    assert copy["reads_ms"] > 200 and 19 < copy["basis"]["least_ms"] < 100
    assert stop_only["reads_ms"] > 300 and 99 < stop_only["true_ms"] < 200
    assert overlapped["true_ms"] is None

    apply_diff(tmp_path / "fix.diff", tmp_path)
    document = command("audit", "--json", script).document
    assert verdicts(document) == ["sound"] * 5 and document["diff"] == ""
    assert document["timers"][0]["reads_ms"] > 99


def test_awkward_lines_and_encodings_are_corrected_too(command, tmp_path):
    write_script(tmp_path, "from time import time\nnow = lambda: time()", "my_clock.py", True)
    script = tmp_path / "my script.py"
    script.write_bytes(
        b"# coding: latin-1\r\nimport time\r\nfrom my_clock import now\r\n"
        b"from torch import launch\r\n"
        b"t = now()\r\nlaunch(80)\r\nprint(now() - t)\r\n"
        b"name = '\xe9'; t = time.time()\r\nlaunch(80); elapsed = time.time() - t\r\n"
        b"if t:\r\n\tt = time.time()\r\n\tresult = (launch(80),\r\n\t\ttime.time() - t)"
    )
    done = command("audit", "--diff", tmp_path / "fix.diff", script)
    assert "3 too low" in done.stdout and "+import torch" in done.stdout
    apply_diff(tmp_path / "fix.diff", tmp_path)
    document = command("audit", "--json", script).document
    assert verdicts(document) == ["sound"] * 3
    assert min(timer["reads_ms"] for timer in document["timers"]) > 79


def test_a_timer_that_began_before_the_device_was_used(command, tmp_path):
    text = "import time\nt = time.time()\nimport torch\ntorch.launch(500)\ntime.time() - t\n"
    (timer,) = command("audit", "--json", write_script(tmp_path, text, queued=True)).document[
        "timers"
    ]
    assert timer["verdict"] == "too-low" and 499 < timer["true_ms"] < 501 + timer["reads_ms"] * 2


def test_a_long_queue_is_not_filled_with_our_events(command, tmp_path):
    text = """
        import time, torch
        torch.launch(1000)
        for _ in range(3000):
            start = time.time()
            torch.launch(0.1)
            time.time() - start
        print(torch.state.events, torch.state.synchronizes)
    """
    document = command("audit", "--json", write_script(tmp_path, text, queued=True)).document
    events, synchronizes = map(int, document["output"].split())
    assert events <= 260 and synchronizes == 0
    assert document["timers"][0]["count"] == 3000


def test_side_streams_are_followed_and_a_capture_is_left_alone(command, tmp_path):
    text = """
        from time import sleep, time
        from torch import cuda, launch
        main, side, graph = cuda.current_stream(), cuda.Stream(), cuda.CUDAGraph()
        launch(0)
        start = time()
        cuda.set_stream(side); launch(400); cuda.set_stream(main)
        time() - start
        launch(400)
        time() - start
        graph.capture_begin()
        sleep(0.3); time() - start
        graph.capture_end()
    """
    done = command("audit", "--json", write_script(tmp_path, text, queued=True))
    assert done.returncode == 0 and done.document["output"] == ""
    timers = done.document["timers"]
    assert [timer["basis"]["kind"] for timer in timers] == ["too-low", "streams", "unmarked"]
    assert 399 < timers[0]["true_ms"] < 401 + timers[0]["reads_ms"]


def test_a_queue_that_cannot_be_seen_is_not_called_sound(command, tmp_path):
    write_script(tmp_path, "", "jax.py")
    script = write_script(tmp_path, "import time, jax\nt = time.time()\ntime.time() - t\n")
    (timer,) = command("audit", "--json", script).document["timers"]
    assert (timer["verdict"], timer["true_ms"]) == ("unknown", None)


def test_a_mask_that_waits_for_the_model_is_too_high(command, tmp_path):
    text = """
        import time, torch
        def pick(rows, chosen):
            return rows[:, chosen]
        for _ in range(3):
            a = time.time()
            scores = torch.launch(60)[0]
            b = time.time()
            kept = scores[scores > 0]
            c = time.time()
            scores = torch.launch(60)
            d = time.time()
            best = scores > 0
            pick(scores, best)
            print(b - a, c - b, time.time() - d)
    """
    document = command("audit", "--json", write_script(tmp_path, text, queued=True)).document
    assert verdicts(document) == ["too-low", "too-high", "too-high"]
    model, mask, _ = document["timers"]
    assert model["true_ms"] > 59 and mask["basis"]["most_ms"] < mask["reads_ms"] / 2
