"""Times generate() through the real loop, on tiny models with planted costs."""

import csv
import itertools
import struct

import generating_models as models
import numpy as np
import pytest
import torch
import transformers
from conftest import ROOT

import latencygui
from latencygui.export.html_report import write_html
from latencygui.export.json_document import document
from latencygui.findings.generation import launch_bound
from latencygui.findings.run_report import report_recording
from latencygui.records.generation import Decoding
from latencygui.records.model import ModelRequest
from latencygui.records.observations import Observations
from latencygui.records.settings import Settings
from latencygui.stats.tokens import Tokens
from latencygui.storage.recording_file import load_recording
from latencygui.text.loop_code import loop_code
from latencygui.worker.runtimes.torch import adopt, load
from latencygui.worker.runtimes.torch.failures import no_warnings
from latencygui.worker.runtimes.torch.inputs.sound import READ_WAV_CODE
from latencygui.worker.timing.subject import Subject
from latencygui.worker.timing.token_timer import time_request
from latencygui.worker.tokens.describing import step_bytes

MODELS = ROOT / "tests" / "generating_models.py"


@pytest.fixture(autouse=True)
def small_copies(monkeypatch):
    """The floor needs the memory's speed. The commands here measure it at full size."""
    monkeypatch.setattr("latencygui.worker.tokens.copy_rate.BYTES_ON_CPU", 4 * 2**20)


def timed(model, inputs=None, iterations=5, **settings):
    recording = latencygui.measure(
        model, inputs, iterations=iterations, **{"device": "cpu"} | settings
    )
    (run,) = recording.runs
    found = [each["id"] for each in run["findings"]]
    return run["generation"], [id for id in found if id not in NOISE], recording


NOISE = ("first-call", "device-shared", "slow-warmup", "gc-pause", "not-steady", "page-faults")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(name):
        folder = tmp_path_factory.getbasetemp() / f"it's {name}"
        if not folder.exists():
            models.save(getattr(models, name)(), folder)
        return folder

    return save


def opened(folder):
    return Subject(load(ModelRequest(str(folder)), print))


def wav(path, samples, rate=16_000, kind=1, width=2, channels=1, extensible=False):
    values = np.repeat(samples, channels)
    if kind == 3:
        data = values.astype(f"<f{width}").tobytes()
    elif width == 1:
        data = (values * 128 + 128).astype("u1").tobytes()
    else:
        data = (values * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, 4 - width :].tobytes()
    frame = width * channels
    form = struct.pack(
        "<HHIIHH", 0xFFFE if extensible else kind, channels, rate, rate * frame, frame, 8 * width
    )
    form += struct.pack("<HHIH14x", 22, 8 * width, 0, kind) if extensible else b""
    chunks = ((b"LIST", b"odd"), (b"fmt ", form), (b"data", data))
    body = b"".join(n + struct.pack("<I", len(c)) + c + b"\0" * (len(c) % 2) for n, c in chunks)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)
    return path


def tone(seconds, rate):
    return 0.5 * np.sin(np.arange(int(seconds * rate)) * 2 * np.pi * 200 / rate)


@pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")
def test_planted_times_reach_every_file(command, tmp_path):
    spans, runs, file = (tmp_path / name for name in ("spans.csv", "runs.csv", "r.latency"))
    words = ("--generate", 6, "--prompt-tokens", 20, "--iterations", 5, "--device", "cpu", "--json")
    outputs = ("--spans-csv", spans, "--summary-csv", runs, "--save", file)
    done = command("run", f"{MODELS}:planted(80, 30)", *words, *outputs)
    (run,) = done.document["runs"]
    found = run["generation"]
    assert (found["prompt_tokens"], found["new_tokens"]) == (20, 6)
    assert 80 < found["first_token_ms"] < 110 and 30 < found["token_ms"]["median"] < 45
    assert found["tokens_per_s"] == pytest.approx(1000 / found["token_ms"]["median"], rel=0.2)
    assert found["cache_bytes"] == 2 * 2 * 25 * 32 * 4  # The last token is never fed back.
    assert 0 < found["floor_ms"] < 1 and found["text"] is None
    rows = list(csv.DictReader(spans.open()))
    assert [row["span"] for row in rows[6:9]] == ["prefill", "token 2", "token 3"]
    assert [int(row["iteration"]) for row in rows] == [n // 6 for n in range(30)]
    assert float(next(csv.DictReader(runs.open()))["token_ms"]) == pytest.approx(
        found["token_ms"]["median"], rel=1e-3
    )
    recording = load_recording(file)
    assert document(recording, report_recording(recording))["runs"][0]["generation"] == found


@pytest.mark.parametrize("settings", [{}, {"device": "cpu-queue", "sync": False}])
def test_the_tokens_are_those_of_a_plain_request_and_the_library_is_left_alone(settings):
    model, ids = models.gpt2(), torch.randint(3, 14, (2, 9))
    call, made = transformers.StoppingCriteriaList.__call__, []
    expected = model.generate(ids, min_new_tokens=7, max_new_tokens=7)
    hook = model.transformer.wte.register_forward_pre_hook(lambda _, given: made.append(given[0]))
    found, _, _ = timed(model, ids, generate=7, **settings)
    hook.remove()
    assert (found["batch"], found["prompt_tokens"], found["new_tokens"]) == (2, 9, 7)
    assert torch.equal(torch.cat(made[7:14], 1), expected[:, :-1])
    assert transformers.StoppingCriteriaList.__call__ is call


@pytest.mark.parametrize("name", ["gpt2", "t5", "whisper"])
def test_the_shown_code_makes_the_same_request(name, saved, tmp_path):
    file = tmp_path / "prompt.txt"
    file.write_bytes("﻿the gpu\r\nwaits".encode())
    file = wav(tmp_path / "a.wav", tone(1, 8000), 8000) if name == "whisper" else file
    caller = opened(saved(name)).prepare(Settings("cpu", generate=5, prompt_file=str(file)))
    args, kwargs = caller.variants[0]
    output, variables = caller.run(*args, **kwargs), {}
    exec(loop_code(caller.conditions, iterations=1), variables)
    assert torch.equal(variables["y"], output)
    assert name == "whisper" or kwargs["input_ids"].tolist() == [[3, 5, 10]]
    assert len(time_request(caller, caller.variants[0]).cost_ms) == 5
    assert set(caller.decode(output).text.split()) <= set(models.WORDS)


def test_speech_gets_its_real_time_factor_and_its_text_stays_out_of_files(saved, tmp_path):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(saved("whisper"))
    model.generation_config.suppress_tokens = [0, 1, 2]
    found, _, recording = timed(
        model, generate=4, prompt_file=wav(tmp_path / "a.wav", tone(3, 16e3))
    )
    run = recording.runs[0]
    assert found["real_time_factor"] == pytest.approx(run["latency_ms"]["median"] / 2000)
    assert "the first 2 s of a.wav" in str(recording) and len(found["text"].split()) == 4
    recording.save(tmp_path / "r.latency")
    assert found["text"].encode() not in (tmp_path / "r.latency").read_bytes()
    write_html(tmp_path / "r.html", recording._recording, recording._reports)
    page = (tmp_path / "r.html").read_text()
    assert "Real-time factor" in page and found["text"] not in page


@pytest.mark.parametrize(
    "form",
    [
        {"width": 1},
        {"width": 3, "channels": 2, "extensible": True},
        {"kind": 3, "width": 4, "rate": 44_100},
        {"kind": 3, "width": 8, "extensible": True},
        {"width": 4, "rate": 8000},
    ],
)
def test_every_usual_wav_gives_the_same_sound(form, tmp_path):
    exec(READ_WAV_CODE, variables := {})
    file = wav(tmp_path / "a.wav", tone(1, form.get("rate", 16_000)), **form)
    assert variables["read_wav"](file, 16_000) == pytest.approx(tone(1, 16_000), abs=0.01)


def test_a_streamed_wav_is_read_to_its_end_or_as_far_as_it_is_heard(tmp_path):
    exec(READ_WAV_CODE, variables := {})
    file = wav(tmp_path / "a.wav", tone(3, 8000), 8000)
    file.write_bytes(
        file.read_bytes().replace(b"data" + struct.pack("<I", 48_000), b"data\0\0\0\0")
    )
    for most_s, seconds in ((None, 3), (2, 2)):
        sound = variables["read_wav"](file, 16_000, most_s)
        assert sound == pytest.approx(tone(seconds, 16_000), abs=0.01)


def test_a_wav_that_is_the_only_input_is_the_prompt(saved, tmp_path):
    settings = Settings("cpu", generate=2, inputs=(str(wav(tmp_path / "a.wav", tone(3, 16e3))),))
    workload = opened(saved("whisper")).prepare(settings).conditions.workload
    assert (workload.audio_s, workload.input_origin) == (2, "from the first 2 s of a.wav")


def test_a_chat_model_s_prompt_is_said_to_lack_its_template(tmp_path):
    (models.save(models.gpt2(), tmp_path) / "chat_template.jinja").write_text("the {{ messages }}")
    caller = opened(tmp_path).prepare(Settings("cpu", generate=2, prompt="gpu"))
    assert caller.conditions.workload.input_origin.endswith("without the chat template")


@pytest.mark.parametrize(
    ("name", "settings", "content", "cause"),
    [
        ("gpt2", {"prompt_tokens": 250}, None, "context of 256. Shorten the prompt to 248"),
        ("gpt2", {"inputs": ("input_ids=1x256:int64",)}, None, "context of 256"),
        ("gpt2", {"generate": 256}, None, "no room for a prompt .* Generate fewer"),
        ("gpt2", {}, "the gpu".encode("utf-16"), "not UTF-8"),
        ("gpt2", {}, b" \n", "prompt is empty"),
        ("gpt2", {"prompt_file": "missing.txt"}, None, "no prompt file"),
        ("whisper", {"prompt": "the gpu"}, None, "Give a speech model a WAV"),
        ("whisper", {"generate": 61}, None, "room for 60 tokens"),
        ("whisper", {}, b"ID3 and so on", "is not a WAV. Convert it"),
        ("whisper", {}, b"RIFF\0\0\0\0WAVEfmt ", "cannot be read.*cut off"),
    ],
)
def test_a_bad_prompt_gets_its_cause(name, settings, content, cause, saved, tmp_path):
    if content is not None:
        (tmp_path / "prompt").write_bytes(content)
        settings = {"prompt_file": str(tmp_path / "prompt")}
    with pytest.raises(latencygui.Failure, match=cause):
        opened(saved(name)).prepare(Settings("cpu", **{"generate": 8} | settings))


def test_a_request_that_cannot_be_made_gets_its_cause(tmp_path):
    models.gpt2().save_pretrained(tmp_path)
    bare = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    for model, settings, cause in [
        (bare, {"generate": 3, "prompt": "hi"}, "no tokenizer beside it. Give a length"),
        (models.gpt2(), {"generate": 3, "prompt": "hi"}, "no tokenizer"),
        (bare.transformer, {"generate": 3}, "no head that predicts a next token"),
        (models.wrapped()[0], {"generate": 3}, "its tokens are timed anyway"),
        (torch.compile(bare, backend="eager"), {"generate": 3}, "Compile its step instead"),
        (bare, {"prompt": "hi"}, "Add --generate N"),
        (bare, {"generate": 3, "prompt": "hi", "prompt_tokens": 4}, "Drop one"),
    ]:
        with pytest.raises(latencygui.Failure, match=cause):
            timed(model, **settings)


def test_the_inputs_of_a_caught_step_give_only_their_prompt():
    ids, model = torch.full((1, 9), 3), models.t5()
    step = {
        "past_key_values": transformers.DynamicCache(),
        "position_ids": ids,
        "max_new_tokens": 1,
    }
    found, ids_found, _ = timed(models.gpt2(), {"input_ids": ids, **step}, generate=3)
    assert (found["prompt_tokens"], found["new_tokens"], ids_found) == (9, 3, [])
    step = {"input_ids": ids[:, :1], "encoder_outputs": model.encoder(ids)}
    assert timed(model, step, generate=3)[0]["prompt_tokens"] == 9


def test_running_out_of_memory_keeps_the_requests_before_it():
    model, steps = models.gpt2(), iter(range(10))

    def fail(*_):
        if next(steps, None) is None:
            torch.empty(2**60)

    model.register_forward_pre_hook(fail)
    with pytest.raises(latencygui.Failure, match=r"out of memory.*shorter prompt") as caught:
        timed(model, generate=3)
    (run,) = caught.value.recording.runs
    assert run["iterations"] == 3 and run["generation"]["token_ms"]["median"] > 0


def test_the_folder_s_own_settings_are_used(saved, tmp_path):
    model = models.gpt2()
    model.generation_config.num_beams = 3
    caller = opened(models.save(model, tmp_path)).prepare(Settings("cpu", generate=4))
    assert caller.model.__self__.generation_config.num_beams == 3
    found, _, _ = timed(caller.model.__self__, generate=4)
    assert (found["batch"], found["prompt_tokens"], found["new_tokens"]) == (1, 128, 4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, []), ({"use_cache": False}, ["no-kv-cache"]), ({"padding": 30}, ["padding"])],
)
def test_a_function_that_wraps_generate_gets_its_tokens_and_findings(options, expected):
    found, ids, _ = timed(*models.wrapped(**options))
    assert (found["prompt_tokens"], found["new_tokens"], ids) == (40, 6, expected)


def asking(model, *calls):
    """Returns a function whose calls take turns at these requests, each continuing the last."""
    turns = itertools.cycle(calls)

    def answer(ids):
        for rows, length, options in next(turns):
            prompt = ids[:rows, :length]
            ids = model.generate(prompt, min_new_tokens=3, max_new_tokens=3, **options)
        return ids

    return answer, (torch.full((4, 20), 3),)


def test_several_requests_in_a_call_get_no_token_times():
    one, continued = [(2, 9, {})], [(2, 9, {}), (2, 12, {})]
    for call in (models.wrapped(requests=2), asking(models.gpt2(), continued)):
        found, _, recording = timed(*call, iterations=2)
        assert found is None and "Tokens are not timed" in str(recording)
    found, _, recording = timed(*asking(models.gpt2(), one, continued), iterations=4)
    assert found["batch"] == 2 and "Some calls have no token times" in str(recording)


@pytest.mark.parametrize(("own_beams", "beams"), [(1, 4), (4, 1)])
def test_the_beams_of_a_call_are_not_counted_as_rows(own_beams, beams):
    model = models.gpt2()
    model.generation_config.num_beams = own_beams
    assert timed(*asking(model, [(4, 9, {"num_beams": beams})]), iterations=2)[0]["batch"] == 4


@pytest.mark.parametrize(
    ("name", "second", "expected"),
    [("gpt2", (2, 20), (2, None)), ("t5", (2, 20), (2, None)), ("gpt2", (4, 5), (None, 5))],
)
def test_the_first_request_s_size_is_not_given_for_others(name, second, expected):
    call = asking(getattr(models, name)(), [(2, 5, {})], [(*second, {})])
    found, _, recording = timed(*call, iterations=3)
    assert (found["batch"], found["prompt_tokens"], found["cache_bytes"]) == (*expected, None)
    assert bool(found["tokens_per_s"]) == bool(expected[0]) and "vary in size" in str(recording)


def test_the_first_token_is_of_the_same_requests_as_the_true_cost():
    calls, model = itertools.count(), models.gpt2()
    model.register_forward_hook(lambda *_: models.time.sleep(0.02 * next(calls)))
    found, _, recording = timed(model, generate=1, iterations=4)
    assert found["first_token_ms"] == pytest.approx(
        recording.runs[0]["latency_ms"]["median"], abs=5
    )


def test_a_model_s_own_limits_do_not_end_a_request_early():
    model = models.gpt2()
    model.generation_config.update(max_time=1e-6, stop_strings=["gpu"])
    assert timed(model, generate=5, iterations=2)[0]["new_tokens"] == 5
    assert model.generation_config.max_time == 1e-6


def test_a_recurrent_state_is_counted_as_the_cache():
    sizes = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 2, "state_size": 3}
    model = models.made(transformers.MambaForCausalLM, **sizes, conv_kernel=4)
    found, _, _ = timed(model, generate=2, prompt_tokens=5, iterations=2)
    assert found["cache_bytes"] == pytest.approx(2 * 16 * (3 + 4) * 4, abs=16)


@pytest.mark.parametrize(("language", "expected"), [(None, ["encodes-twice"]), ("en", [])])
def test_whisper_s_second_run_of_its_encoder_is_named(language, expected):
    model, detect = models.whisper(), transformers.WhisperForConditionalGeneration.detect_language
    settings = model.generation_config
    settings.lang_to_id, settings.language, settings._from_model_config = (
        {"<|en|>": 3},
        language,
        False,
    )
    settings.task_to_id = {"transcribe": 4}
    assert timed(model, generate=2, iterations=2)[1] == expected
    assert type(model).detect_language is detect


def test_only_the_text_of_a_typed_or_random_prompt_may_be_shared(saved, tmp_path):
    np.save(file := tmp_path / "ids.npy", np.array([[3, 5, 6]]))
    subject = opened(saved("gpt2"))
    for settings, is_private in [
        ({}, False),
        ({"prompt": "the gpu"}, False),
        ({"inputs": (f"input_ids={file}",)}, True),
    ]:
        caller = subject.prepare(Settings("cpu", generate=2, **settings))
        args, kwargs = caller.variants[0]
        assert caller.decode(caller.run(*args, **kwargs)).is_private == is_private


@pytest.mark.parametrize(("new_length_ms", "fresh_lengths"), [(0, True), (30, True), (30, False)])
def test_new_lengths_are_named_when_they_cost_more(new_length_ms, fresh_lengths):
    model = models.planted(5, 5, new_length_ms)
    found, ids, _ = timed(model, iterations=3, generate=8, fresh_lengths=fresh_lengths)
    assert ids == (["new-shapes"] if new_length_ms else [])
    if fresh := found["fresh_lengths"]:
        assert fresh["token_ms"] - fresh["repeated_token_ms"] == pytest.approx(new_length_ms, abs=6)
    assert bool(fresh) == fresh_lengths


def test_a_failure_at_a_fresh_length_loses_no_other_figure():
    def refuse(block, given):
        assert given[0].shape[1] in (1, 9)

    model = models.gpt2()
    model.transformer.h[0].register_forward_pre_hook(refuse)
    found, _, recording = timed(model, generate=2, prompt_tokens=9, fresh_lengths=True)
    assert found["floor_ms"] > 0 and "Fresh lengths were not measured" in str(recording)


@pytest.mark.parametrize(("tokens", "expected"), [(5, ["padding"]), (30, [])])
def test_an_encoder_s_padding_is_named(tokens, expected):
    mask = (torch.arange(40) < tokens)[None].long()
    assert timed(models.llama().model, (mask, mask))[:2] == (None, expected)


@pytest.mark.parametrize(
    ("slow", "expected"), [(torch.bfloat16, ["slow-dtype"]), (torch.float32, [])]
)
def test_a_dtype_is_blamed_only_where_it_is_slower(slow, expected):
    class Layer(torch.nn.Linear):
        def forward(self, x):
            models.time.sleep(0.005 if x.dtype == slow else 0.001)
            return super().forward(x)

    model = torch.nn.Sequential(Layer(4, 4), Layer(4, 4)).bfloat16()
    assert timed(model, torch.ones(1, 4).bfloat16())[1] == expected
    assert model[0].weight.dtype == torch.bfloat16 and not model[0]._forward_pre_hooks


def test_offloaded_layers_are_named(saved, tmp_path):
    pytest.importorskip("accelerate")
    places = {f"transformer.{name}": "cpu" for name in ("wte", "wpe", "h.0", "ln_f")}
    places |= {"transformer.h.1": "disk", "lm_head": "cpu"}
    kind = transformers.GPT2LMHeadModel
    model = kind.from_pretrained(saved("gpt2"), device_map=places, offload_folder=tmp_path)
    _, ids, recording = timed(model, generate=4)
    assert ids == ["offloaded"] and "50.8 kB" in str(recording)


def test_the_floor_counts_what_one_token_reads():
    def read(model):
        caller = Subject(adopt(model, None)).prepare(Settings("cpu", generate=2))
        return time_request(caller, caller.variants[0], is_close=True).decoding.step_bytes / 4

    layer = 2 * 32 * 32 + 2 * 32 * 16 + 3 * 32 * 64 + 2 * 32
    assert read(models.llama()) == 2 * layer + 32 + 200 * 32
    with no_warnings():  # torch has deprecated it.
        int8 = torch.ao.quantization.quantize_dynamic(models.llama(), {torch.nn.Linear})
        assert step_bytes(int8) == 2 * (layer - 2 * 32) + 200 * 32 + 5 * 32 * 4
    sizes = {"vocab_size": 20, "d_model": 8, "d_ff": 16, "num_decoder_layers": 1, "num_layers": 1}
    sizes |= {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}
    kind = transformers.SwitchTransformersForConditionalGeneration
    two, eight = (step_bytes(models.made(kind, **sizes, num_experts=n)) / 4 for n in (2, 8))
    assert eight - two == 6 * 8  # Only the router grows.
    layer = 6 * 32 * 16 + 2 * 32 * 64 + 3 * 32  # Cross-attention's keys and values are cached.
    assert read(models.t5()) == 2 * layer + 32 + 14 * 32


@pytest.mark.parametrize(
    ("lag_ms", "floor_ms", "is_named"), [(0.2, 1, True), (6, 1, False), (0.2, 5, False)]
)
def test_decoding_is_launch_bound_if_the_gpu_keeps_up_far_above_the_floor(
    lag_ms, floor_ms, is_named
):
    tokens = Tokens(8, Decoding(lag_ms=lag_ms), floor_ms, median_ms=10)
    assert bool(launch_bound(tokens, Observations())) == is_named


def test_a_watched_line_that_generates_gets_the_same_figures(command, tmp_path):
    (tmp_path / "serve.py").write_text(
        f"import sys; sys.path.append({str(MODELS.parent)!r})\n"
        "import torch, generating_models\n"
        "model, other = generating_models.planted(60, 20), generating_models.gpt2()\n"
        "for length in range(5, 9):\n"
        "    model.generate(torch.full((1, 9), 3), min_new_tokens=4, max_new_tokens=4)\n"
        "    other.generate(torch.full((1, length), 3), max_new_tokens=2, use_cache=False)\n"
    )
    saved = tmp_path / "r.latency"
    found = command("watch", "--json", "--save", saved, tmp_path / "serve.py").document
    planted, other = found["generations"]
    assert (planted["line"], planted["requests"], planted["tokens"]["new_tokens"]) == (5, 4, 4)
    assert (
        60 < planted["tokens"]["first_token_ms"] < 90 and 20 < planted["tokens"]["median_ms"] < 35
    )
    assert planted["tokens"]["floor_ms"] > 0 and planted["tokens"]["decoding"]["prompt_tokens"] == 9
    assert other["tokens"]["decoding"]["prompt_tokens"] is None  # It varies.
    assert [each["line"] for each in found["findings"] if each["id"] == "no-kv-cache"] == [6]
    assert "serve.py:5: The tokens of 4 requests" in command("report", saved).stdout
