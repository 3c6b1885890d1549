"""`compare` of models that generate."""

import pytest
from conftest import ROOT
from window_driver import read_csv

from latencygui.probes.compare.plan_side import plan_side
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings

pytestmark = pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")

MODELS = ROOT / "tests" / "generating_models.py"
QUICK = ("--device", "cpu", "--no-details", "--seconds", 0.1, "--json")


def test_each_side_has_its_own_first_token_and_token_time(command, tmp_path):
    slow_start, slow_tokens = f"{MODELS}:planted(40, 1)", f"{MODELS}:planted(1, 25)"
    request = ("--generate", 3, "--prompt-tokens", 5, "--set", "2:prompt-tokens=9")
    table = tmp_path / "sides.csv"
    done = command("compare", slow_start, slow_tokens, *request, *QUICK, "--csv", table)
    first, other = (side["generation"] for side in done.document["sides"])
    assert first["first_token_ms"] > 40 > first["token_ms"]["median"]
    assert other["token_ms"]["median"] > max(25, other["first_token_ms"])
    rows = read_csv(table)
    assert [(row["prompt_tokens"], row["new_tokens"]) for row in rows] == [("5", "3"), ("9", "3")]
    assert float(rows[1]["token_ms"]) == pytest.approx(other["token_ms"]["median"], rel=1e-4)


def test_a_gate_holds_a_request_to_a_recording_of_the_same_request(command, tmp_path):
    base, slower = tmp_path / "base.latency", f"{MODELS}:planted(40, 10)"
    words = ("--device", "cpu", "--generate", 2, "--prompt-tokens", 5, "--iterations", 30)
    run = command("run", f"{MODELS}:gpt2", *words, "--save", base, "--json").document["runs"][0]
    gate = ("--fail-slower", 20, "--device", "cpu", "--no-details", "--seconds", 0.1)
    done = command("compare", base, slower, *gate, "--generate", 2, "--prompt-tokens", 7)
    assert done.returncode == 1, done.stderr
    assert "prompt tokens: 5 for base.latency, 7 for" in " ".join(done.stdout.split())

    done = command("compare", base, f"{MODELS}:gpt2", *gate, "--input", "1x4:int64", "--json")
    assert done.returncode == 2 and "makes 2 new tokens and" in done.document["error"]["text"]
    recorded, forward = (side["generation"] for side in done.document["sides"])
    assert recorded.items() <= run["generation"].items() and forward is None


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("generate=9", (9, "a b", None)),
        ("generate=0", (0, None, None)),
        ("prompt-tokens=4", (3, None, 4)),
        ("prompt=c = d", (3, "c = d", None)),
    ],
)
def test_a_side_changes_the_common_request(change, expected):
    own = plan_side(
        2, ModelRequest("hf:any"), Settings(generate=3, prompt="a b"), [change]
    ).settings
    assert (own.generate, own.prompt, own.prompt_tokens) == expected


@pytest.mark.cuda
def test_the_tokens_of_a_gpus_request_make_up_its_time(command):
    words = ("--device", "cuda", "--generate", 8, "--set", "2:generate=24", "--json")
    done = command("compare", f"{MODELS}:llama", *words)
    assert done.returncode == 0, done.stderr
    for side, new_tokens in zip(done.document["sides"], (8, 24), strict=True):
        made = side["generation"]
        print(side["latency_ms"], made, done.document["notes"])
        tokens_ms = made["first_token_ms"] + (new_tokens - 1) * made["token_ms"]["median"]
        assert tokens_ms == pytest.approx(side["latency_ms"], rel=0.2)
        assert made["new_tokens"] == new_tokens and side["peak_bytes"] and side["profile"]
