"""What the user docs of release 0.1.0 show. Later versions may add to it, and take nothing away."""

import csv
import inspect
import shlex

import pytest
import torch

import latencygui
from latencygui.cli.arguments import parse

pytestmark = pytest.mark.preloaded("torch", "torch._dynamo")

MODEL = """--device cpu --input 1x3 --input mask=1x3:int64 --dtype float16 --arch a.py:A
    --weights ema --trust"""
WORKER = "--timeout 5 --python python3"
EVERY_PROBE = f"{WORKER} --csv a.csv --decimal-comma --html a.html --save a.latency --json"
LAYERS = f"{MODEL} {EVERY_PROBE} --cudnn-benchmark --threads 2 --grad"
LOOP = f"""{MODEL} {WORKER} --sync --no-sync --events --no-events --cudnn-benchmark
    --no-cudnn-benchmark --empty-cache --no-empty-cache --read-output --no-read-output --grad
    --no-grad --feedback --no-feedback --idle-ms 1.5 --vary-shapes 3 --threads 2 --in-process
    --speedups fp16+cuda-graph --iterations 5 --seconds 1.5 --csv a.csv --summary-csv b.csv
    --decimal-comma --html a.html --save a.latency"""
COMMAND_LINES = {
    "window": f"m.pth {LOOP}",
    "run": f"run m.pth {LOOP} --json",
    "report": "report a.latency --csv a --summary-csv b --decimal-comma --html c --markdown --json",
    "layers": f"layers m.pth {LAYERS} --trace t.json --no-first-call",
    "coldstart": f"coldstart m.pth {LAYERS} --repeats 2 --remedy-repeats 1 --remedies meta,mmap",
    "compare": f"""compare a.pth b.pth c.latency {LAYERS} --set 2:dtype=float16 --fail-slower 5
        --seconds 2 --no-details --take-turns --speedups fp16 --feedback --idle-ms 1
        --vary-shapes 2""",
    "sweep": f"""sweep m.pth {LAYERS} --over batch=1,2 --budget-ms 20 --axes 0,1 --seconds 2
        --speedups fp16 --idle-ms 1 --feedback""",
    "tune": f"tune m.pth {LAYERS} --budget 20 --tolerance 0.1 --no-compile",
    "audit": f"audit {EVERY_PROBE} --diff a.diff infer.py --its-own 1",
    "doctor": "doctor --python python3 --json",
    "launcher": "launcher --remove",
}

HEADER = """format model.name model.parameters model.inputs.shape model.inputs.dtype
    model.inputs.name model.input_origin model.source model.architecture model.other_architectures
    model.random_weights model.stored_dtype model.notes environment.latencygui environment.python
    environment.torch environment.cuda environment.cudnn environment.platform environment.cpu
    environment.cores environment.device environment.device_name environment.created"""
RUN_KEYS = {
    "": HEADER,
    "runs": """run name note outcome settings emulated in_process without_effect iterations
        first_call_ms warmup_iterations steady timer_ms period_ms knee_iteration
        timer_before_knee_ms timer_after_knee_ms busy_ms findings.id findings.text notes""",
    "runs.latency_ms": "median low high p90 p99 provisional source samples",
}
CONDITIONS = """synchronize cuda_events cudnn_benchmark empty_cache model input device torch
    device_name dtype read_output feedback grad idle_ms vary_shapes threads emulated in_process
    random_weights speedups"""
ITERATION_COLUMNS = f"""run iteration start_ms timer_ms call_ms wait_ms after_ms event_ms queued
    warmup {CONDITIONS} after_pause after_hold gc"""
RUN_COLUMNS = f"""run iterations first_call_ms warmup_iterations steady timer_ms period_ms
    knee_iteration timer_before_knee_ms timer_after_knee_ms latency_ms latency_low_ms
    latency_high_ms latency_p90_ms latency_p99_ms provisional source busy_ms outcome findings name
    note {CONDITIONS}"""

# For each probe: its arguments, its JSON keys by where they lie, and its CSV columns.
PROBES = {
    "layers": (
        "{tiny}",
        {
            "": f"""{HEADER} unattributed_ms unattributed_kernels idle_ms total_ms stopwatch_ms
                head_start_ms host_ms latency_ms latency_calls first_call_ms profiled_calls
                profiled_median_ms by clock notes first_call.total_ms""",
            "layers": """path type parent calls self_ms total_ms host_ms output_shape parameters
                flops kernels.name kernels.calls kernels.ms""",
            "memory": """weights_bytes input_bytes activations_bytes kept_bytes first_call_bytes
                peak_bytes reserve_bytes context_bytes needed_bytes peak_layer""",
            "profiler_table": "cpu_total_ms self_cpu_ms cuda_total_ms self_cuda_ms rows call_ms",
            "first_call.layers": "path first_ms steady_ms first_kernels steady_kernels paid_ms",
            "timeline": "layers operators kernels names",
        },
        """kind path type parent calls self_ms total_ms host_ms share output_shape parameters flops
        first_call_host_ms first_call_paid_for bytes model input device torch""",
    ),
    "coldstart": (
        "{guessed} --repeats 1 --remedies torchscript,mmap",
        {
            "": f"""{HEADER} total_ms total_min_ms total_max_ms second_call_ms trials.total_ms
                trials.phases_ms snippet imports.name imports.phase imports.ms best
                not_applicable.id not_applicable.reason notes""",
            "phases": "id ms min_ms max_ms note",
            "remedies": """id verdict saved_ms saved_low_ms saved_high_ms moved_ms moved_from
                moved_to outputs_match output_error reason snippet phases total_ms trials""",
        },
        """row loader id ms min_ms max_ms processes saved_ms saved_low_ms saved_high_ms moved_ms
        outputs_match output_error verdict note model input device torch""",
    ),
    "compare": (
        "{tiny} {tiny} --no-details --seconds 0.1",
        {
            "": f"{HEADER} rounds took_turns",
            "comparisons": "name ratio low high verdict",
            "sides": "name latency_ms first_call_ms busy_ms peak_bytes paging",
        },
        """kind side name ratio low high verdict interleaved latency_ms p90_ms first_call_ms busy_ms
        peak_bytes parameters calls layer first_side_ms this_side_ms source input dtype device
        torch""",
    ),
    "sweep": (
        "{tiny} --over batch=1,2 --seconds 0.1",
        {
            "": f"{HEADER} over knee budget_ms best changes item notes doubt",
            "points": """value latency_ms low high items items_per_s peak_bytes error state inputs
                rounds budget paging""",
        },
        "value latency_ms items_per_s peak_bytes error",
    ),
    "tune": (
        "{tiny} --no-compile --budget 0.1",
        {
            "": f"{HEADER} best",
            "candidates": """id outcome verdict speedup low high latency_ms original_ms one_off_ms
                repay_calls peak_bytes paging original_paging code snippet output_error accepted
                reason is_fresh""",
        },
        """id accepted outcome verdict speedup low high latency_ms original_ms output_error
        one_off_ms repay_calls peak_bytes is_fresh reason best""",
    ),
    "audit": (
        "{script}",
        {
            "": """format unpaired diff diff_folder script arguments ending exit_status output
                devices notes""",
            "timers": """file start_line stop_file stop_line count reads_ms true_ms verdict
                intervals wrong_count overhead_share source called_from basis.count basis.reads_ms
                basis.true_ms basis.least_ms basis.most_ms""",
        },
        """file start_line stop_line count reads_ms true_ms verdict stop_file called_from
        explanation""",
    ),
}


def has_key(value, path):
    """A list has a key if one of its items does."""
    if isinstance(value, list) and path:
        return any(has_key(item, path) for item in value)
    return not path or (path[0] in value and has_key(value[path[0]], path[1:]))


def missing_keys(document, keys):
    paths = [f"{place}.{key}".strip(".") for place, names in keys.items() for key in names.split()]
    return [path for path in paths if not has_key(document, path.split("."))]


def header_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return next(csv.reader(file))


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_every_flag_is_accepted(name):
    assert parse(shlex.split(COMMAND_LINES[name])).command == name


def test_run_and_report_keep_their_keys_and_columns(command, small, tmp_path):
    calls, runs, saved = tmp_path / "calls.csv", tmp_path / "runs.csv", tmp_path / "a.latency"
    measuring = ["run", small("sleeper(2, 50)"), "--iterations", 30, "--save", saved]
    for words in (measuring, ["report", saved]):
        done = command(*words, "--json", "--csv", calls, "--summary-csv", runs)
        assert (done.returncode, done.document["format"]) == (0, 1)
        assert missing_keys(done.document, RUN_KEYS) == []
        for path, columns in ((calls, ITERATION_COLUMNS.split()), (runs, RUN_COLUMNS.split())):
            assert header_of(path)[: len(columns)] == columns
            path.unlink()


@pytest.mark.parametrize("kind", PROBES)
def test_each_probe_keeps_its_keys_and_columns(kind, command, small, tmp_path):
    arguments, keys, columns = PROBES[kind]
    script, table = tmp_path / "infer.py", tmp_path / "table.csv"
    script.write_text("import time\nt = time.time()\ntime.sleep(0.05)\nprint(time.time() - t)\n")
    names = {"tiny": small("tiny"), "guessed": small("guessed"), "script": script}
    words = [word.format(**names) for word in arguments.split()]
    done = command(kind, "--json", "--csv", table, *words)
    assert done.returncode == 0, done.stderr
    assert missing_keys(done.document, keys) == []
    assert set(columns.split()) <= set(header_of(table))


@pytest.mark.parametrize(
    ("words", "status", "error"),
    [
        (["run", "demo:rollout", "--no-such-flag"], 2, "usage"),
        (["report", "no-such-file.latency"], 2, "unreadable"),
        (["run", "tests/small_models.py:faulty('raise')"], 3, "model-failed"),
    ],
)
def test_exit_status_and_error(words, status, error, command):
    done = command(*words, "--json")
    assert (done.returncode, done.document["error"]["id"]) == (status, error)
    assert done.document["error"]["text"] in done.stderr


def test_the_python_names(tmp_path):
    settings = {"device": "cpu", "dtype": "float32", "synchronize": True, "cuda_events": True}
    settings |= dict.fromkeys(["cudnn_benchmark", "empty_cache", "read_output", "grad"], False)
    settings |= {"feedback": False, "idle_ms": 0, "vary_shapes": 0, "threads": 1, "speedups": ""}
    model, x = torch.nn.Linear(2, 2), torch.ones(1, 2)
    recording = latencygui.measure(model, x, iterations=20, seconds=5, **settings)
    assert recording.runs == recording.to_dict()["runs"] and "True cost" in str(recording)
    assert recording.runs[0]["latency_ms"]["median"] > 0
    assert settings.keys() <= recording.runs[0]["settings"].keys()
    recording.to_csv(tmp_path / "runs.csv", summary=True, decimal_comma=True)
    recording.save(tmp_path / "a.latency")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.latency", "runs.csv"]
    with pytest.raises(latencygui.Failure) as raised:
        latencygui.measure(lambda x: 1 / 0, {"x": x}, sync=False, events=False)
    failure = raised.value
    assert failure.id == "model-failed" and "ZeroDivisionError" in failure.text
    assert isinstance(failure.recording, latencygui.Recording)
    assert {"arch", "trust"} <= inspect.signature(latencygui.measure).parameters.keys()
    assert list(inspect.signature(latencygui.explore).parameters)[:2] == ["model", "inputs"]
