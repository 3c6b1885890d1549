"""`layers` splits a request into its prefill and its decoding."""

import pytest
from conftest import ROOT

from latencygui.probes.compare.result import Profile
from latencygui.probes.layers.phases import phase_rows
from latencygui.probes.layers.result import LayersResult, Phase
from latencygui.probes.layers.worker.attribution import CALL, LAYER, TOKEN, WAIT, Attribution, Event
from latencygui.probes.layers.worker.layout import TracedCall, lay_out, module_paths
from latencygui.records.plain import from_plain

pytestmark = pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")

MODELS = ROOT / "tests" / "generating_models.py"
BLOCK = "GPT2LMHeadModel.transformer.h.0"


def profile(command, model, *words, device="cpu"):
    done = command("layers", f"{MODELS}:{model}", *words, "--device", device, "--json")
    assert done.returncode == 0, done.stderr
    return from_plain(LayersResult, done.document)


def assert_sums_hold(data):
    layers_ms = sum(layer.self_ms for layer in data.layers)
    assert layers_ms + data.unattributed_ms + data.idle_ms == pytest.approx(data.total_ms, rel=0.01)
    assert sum(phase.total_ms for phase in data.phases) == pytest.approx(data.total_ms, rel=1e-4)
    prefill, decoding, _ = data.phases
    rows = phase_rows(data)
    assert sum(row.prefill_ms for row in rows) == pytest.approx(prefill.total_ms, rel=0.01)
    token_ms = decoding.total_ms / decoding.tokens
    assert sum(row.token_ms for row in rows) == pytest.approx(token_ms, rel=0.01)


def test_a_long_request_is_profiled_for_its_first_tokens_and_weighed_whole(command):
    data = profile(command, "planted(40, 1)", "--generate", 60, "--prompt-tokens", 2)
    assert_sums_hold(data)
    layers = {layer.path: layer for layer in data.layers}
    first, later = layers[f"prefill/{BLOCK}"], layers[f"decoding/{BLOCK}"]
    assert (first.calls, later.calls, data.shortened.tokens) == (1, 7, 8)
    assert first.self_ms > 40 > later.self_ms / 7 > 1
    assert (first.output_shape, later.output_shape) == ((1, 2, 32), (1, 1, 32))
    flops = [layers[f"{phase}/{BLOCK}.mlp.c_fc"].flops for phase in ("prefill", "decoding")]
    assert flops == [tokens * 2 * 32 * 128 for tokens in (2, 7)]
    assert data.generation.new_tokens == 60 and data.latency_ms > 100
    cache_bytes = 61 * 2 * 2 * 32 * 4
    assert data.memory.activations_bytes > cache_bytes and data.memory.peak_layer is None
    assert {layer.path for layer in data.first_call.layers} == layers.keys()
    scaled = {row.path: row.self_ms for row in Profile.of(data, data.generation).layers}
    assert scaled[later.path] == pytest.approx(later.self_ms * 59 / 7)
    assert scaled[first.path] == first.self_ms


def test_the_tab_splits_a_function_that_wraps_generate(open_window):
    user = open_window(f"{MODELS}:wrapped(use_cache=False)")
    user.until(lambda: user.status.request)
    tab = user.window.tabs.show_tab("layers")
    tab.first_call.setChecked(False)
    user.until(tab.run.isEnabled)
    user.click(tab.run)
    user.until(lambda: tab.shown and user.status.phase == "idle")
    data = tab.shown.data
    assert_sums_hold(data)
    assert [phase.tokens for phase in data.phases] == [1, 5, 0] and data.shortened is None
    assert next(x for x in data.layers if x.path == f"decoding/{BLOCK}").output_shape == (1, 41, 32)
    assert tab.pages.isTabVisible(tab.pages.indexOf(tab.phases_page))
    assert "the prefill of 40 tokens" in tab.phases_page.sentence.text()


def test_a_gpus_phase_lasts_until_its_last_kernel_and_cuts_the_layer_around_it():
    def host(name, start, end):
        return Event("user_annotation", name, 1, start, end - start, {})

    def kernel(launched, start, end):
        link = {"correlation": launched}
        launch = Event("cuda_runtime", "launch", 1, launched, 1, link)
        return launch, Event("kernel", "k", 7, start, end - start, link)

    call, inner = host(CALL, 0, 1000), f"{LAYER}2"
    events = [call, host(f"{LAYER}0", 5, 900), host(f"{LAYER}1", 10, 890), host(WAIT, 950, 999)]
    events += [host(inner, 20, 90), host(TOKEN, 100, 101), *kernel(30, 50, 400)]
    events += [host(inner, 410, 600), host(TOKEN, 700, 701), *kernel(500, 520, 560)]
    found = Attribution(events, call)
    paths = module_paths(found, {f"{LAYER}1": "outer", inner: "outer.net"})
    data = lay_out(TracedCall(found, "module", paths, [1.0]), True, 1.0)
    assert data.phases == (
        Phase("prefill", 1, total_ms=0.4, idle_ms=0.05),
        Phase("decoding", 1, total_ms=0.3, idle_ms=0.26),
        Phase("afterwards", 0, total_ms=0.3, idle_ms=0.3),
    )
    busy = {layer.path: layer.self_ms for layer in data.layers if layer.self_ms}
    assert busy == {"prefill/outer.net": 0.35, "decoding/outer.net": 0.04}
    assert [data.layers[layer.parent].path for layer in data.layers if layer.path in busy] == [
        "prefill/outer",
        "decoding/outer",
    ]


@pytest.mark.cuda
def test_a_gpus_phases_hold_its_kernels_and_its_idle_time(command):
    data = profile(command, "llama", "--generate", 40, "--prompt-tokens", 16, device="cuda")
    print(data.phases, data.generation, data.shortened, data.memory, data.notes)
    assert_sums_hold(data)
    assert [phase.tokens for phase in data.phases] == [1, 7, 0]
    assert sum(phase.idle_ms for phase in data.phases) == pytest.approx(data.idle_ms, rel=0.01)
    assert all(0 < phase.idle_ms < phase.total_ms for phase in data.phases[:2])
    assert data.unattributed_ms < 0.05 * data.busy_ms and data.first_call
