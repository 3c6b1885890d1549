"""The plan, the check and the generated code, without a worker."""

import dataclasses
import itertools
import math
import random
import time
import types
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from local_context import local_context
from torch import nn

from latencygui.probes.tune.present import headline
from latencygui.probes.tune.recipe import recipe_id
from latencygui.probes.tune.result import Candidate, CheckSummary, Original, TuneResult
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.bench import Bench
from latencygui.probes.tune.worker.checker import Checker
from latencygui.probes.tune.worker.orders import Order
from latencygui.probes.tune.worker.plan import Facts, Standing, recipes
from latencygui.probes.tune.worker.search import finalists
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import Ratio, paired_ratio
from latencygui.stats.t_distribution import t_975
from latencygui.worker.runtimes.torch import load
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

RESNET = Facts("cuda", "float32", True, True, True, True, True, is_launch_bound=True)


def search(facts, cost):
    """The recipes in their order, and the leader. `cost` gives a time, or an outcome."""
    standing, order = Standing(), []
    for recipe in recipes(facts, standing, may_compile=True):
        order.append(recipe_id(recipe))  # which raises for steps that exclude each other
        ms = cost(recipe)
        standing.outcomes[recipe] = ms if isinstance(ms, str) else "accepted"
        if not isinstance(ms, str) and ms < cost(standing.leader):
            standing.leaders.append(recipe)
    return order, standing.leader


def test_steps_that_only_help_together_are_found_before_any_compiling():
    def cost(recipe):
        kernels = 1.0 - 0.3 * ({"fp16", "channels-last"} <= recipe) + 0.1 * ("fold-bn" in recipe)
        return kernels * (0.8 if compiles(recipe) else 1) if "cuda-graph" in recipe else 5.0

    order, leader = search(RESNET, cost)
    assert order[:2] == ["cuda-graph", "fold-bn+cuda-graph"] and {"fp16", "compile"} <= {*order}
    first_compiled = next(i for i, name in enumerate(order) if "compile" in name)
    assert "fp16+channels-last+cuda-graph" in order[:first_compiled]
    assert recipe_id(leader) == "fp16+channels-last+compile+cuda-graph"


@pytest.mark.parametrize("seed", range(30))
def test_any_search_ends_tries_nothing_twice_and_drops_a_step_that_fails_alone(seed):
    chance = random.Random(seed)
    flags = [chance.random() < 0.7 for _ in range(7)]
    facts = Facts(chance.choice(["cpu", "cuda", "mps"]), "float32", *flags, threads=4, cores=8)
    costs = {frozenset(): 1.0}

    def cost(recipe):
        return costs.setdefault(recipe, chance.choice([chance.random() * 2, "failed", "rejected"]))

    order, _ = search(facts, cost)
    assert len(order) == len(set(order)) < 80 and "compile" in order
    for index, name in enumerate(order):
        if "+" not in name and isinstance(costs[frozenset([name])], str):
            led = {step for each in order[:index] for step in each.split("+")}
            later = (each.split("+") for each in order[index + 1 :] if "compile" not in each)
            assert name in led or not any(name in steps for steps in later)


def test_a_step_that_the_best_two_share_cannot_cost_the_search_its_winner():
    lows = {"threads-2": 1.5, "fold-bn+threads-2": 1.7, "int8+threads-2": 1.6, "int8": 1.3}
    rows = {
        frozenset(name.split("+")): Candidate(name, "accepted", low=low, verdict="faster")
        for name, low in lows.items()
    }
    found = map(recipe_id, finalists(list(rows)[:2], rows))
    assert list(found) == ["fold-bn+threads-2", "threads-2", "int8"]


def checker(model, *inputs, feedback=False):
    return Checker(model, Arguments(inputs or (torch.randn(50),)), feedback, 1e-2)


def test_an_error_that_grows_only_under_feedback_is_caught():
    def candidate(x):
        return x * 1.004

    assert checker(torch.clone).check(candidate).error == pytest.approx(0.004, rel=1e-3)
    found = checker(torch.clone, feedback=True).check(candidate)
    assert "at step 3 of feeding it back" in found.reason


def test_stale_shared_and_misshapen_outputs_are_caught():
    x, kept = torch.randn(50), torch.empty(50)
    check = checker(torch.sin, x).check
    assert "fresh input 1" in check(lambda _: x.sin()).reason
    assert "overwrites its output" in check(lambda each: torch.sin(each, out=kept)).reason
    assert "another dtype" in check(lambda each: each.sin().half()).reason
    assert "argument 1 is new" in check(lambda each: each.sin_()).reason
    assert check(torch.sin).error == 0  # that write harmed no later call


def test_indices_masks_seeds_and_masked_logits_are_respected():
    bag = nn.EmbeddingBag(10, 4)

    def model(ids, offsets):
        logits = bag(ids, offsets) + torch.rand(4)
        return {"logits": logits.index_fill(1, torch.tensor(0), -math.inf), "ids": ids}

    made = checker(model, torch.tensor([3, 9, 1, 4, 0]), torch.tensor([0, 2, 4]))
    assert made.summary().inputs == 5 and made.summary().output_varies
    assert made.check(model).error == 0


def test_an_output_that_shows_nothing_is_drawn_out_by_other_inputs():
    def detect(x):
        return x[x > 10]

    def faint(x):
        return 1 + x * 1e-4

    for model, x in (detect, torch.randn(50)), (faint, torch.randn(50)), (abs, torch.zeros(50)):
        made = checker(model, x)
        assert not made.summary().shows_nothing and made.check(model).error == 0
        assert "fresh input" in made.check(lambda _, y=model(x): y).reason  # noqa: B008
    ordered = checker(lambda ids: ids * 0.5, torch.arange(5)).summary()
    assert (ordered.inputs, ordered.shows_nothing) == (1, False)


@pytest.mark.parametrize("fill", [-1e4, -1e9, torch.finfo(torch.float32).min])
def test_a_mask_s_fill_hides_no_error_in_the_other_values(fill):
    mask = torch.zeros(50).index_fill(0, torch.arange(20), fill)
    check = checker(lambda x: x.sin() + mask).check
    assert "is off by" in check(lambda x: x.cos() + mask).reason
    assert "is off by" in check(lambda x: x.sin() + mask / 2).reason
    assert check(lambda x: x.sin() * 1.002 + mask).error == pytest.approx(0.002, rel=1e-2)


def test_a_cache_among_the_inputs_is_fresh_for_each_call_and_what_it_gains_is_compared():
    def growing(change):
        def model(x, cache):
            cache.keys.append(change(x))
            return x * len(cache.keys), cache

        return model

    cache = types.SimpleNamespace(keys=[])
    check = checker(growing(torch.sin), torch.randn(50), cache).check
    assert check(growing(torch.sin)).error == 0 and cache.keys == []
    assert "keys[0] is off by" in check(growing(torch.cos)).reason
    assert "writes to its input (argument 2)" in check(lambda x, cache: (x, cache)).reason


def test_text_is_compared_and_a_timing_is_not():
    def labelling(label):
        return lambda x: {"label": label, "took_ms": time.perf_counter_ns(), "y": x}

    check = checker(labelling("cat")).check
    assert check(labelling("cat")).error == 0
    assert "output['label'] is 'dog' and not 'cat'" in check(labelling("dog")).reason


def test_fresh_ids_stay_within_each_column_s_table():
    seen = []
    checker(lambda ids: seen.append(ids) or ids * 1.0, ids := torch.tensor([[2, 900, 1, 500]]))
    assert all((each <= ids).all() for each in seen) and any((each < ids).any() for each in seen)


@dataclasses.dataclass(slots=True)
class Slotted:
    value: torch.Tensor


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: y.topk(5),
        lambda y: torch.distributions.Normal(y, 1.0),
        lambda y: types.SimpleNamespace(parts={"a": [y]}),
        lambda y: y.numpy(),
        Slotted,
    ],
    ids=["return type", "distribution", "object", "array", "slots"],
)
def test_a_tensor_is_checked_whatever_it_is_returned_in(wrap):
    check = checker(lambda x: (x, wrap(x.sin()))).check
    assert check(lambda x: (x, wrap(x.sin()))).error == 0
    assert "is off by" in check(lambda x: (x, wrap(x.cos()))).reason


def test_with_gradients_on_a_candidate_must_record_them():
    layer = nn.Linear(50, 2)
    with torch.enable_grad():
        check = checker(layer).check
        assert check(layer).error == 0
        assert "records no gradients" in check(torch.inference_mode()(layer)).reason


@pytest.mark.parametrize(
    ("outcomes", "changes", "said"),
    [
        (["accepted", "failed"], {}, "Nothing helps Of 2 candidates, none"),
        (["accepted", "unfinished"], {"ran_out_of_budget": True}, "Nothing found yet The one "),
        (["fresh", "accepted"], {}, "No sure gain What led the search did not hold"),
        ([], {"is_complete": False}, "No candidate has been measured yet"),
    ],
)
def test_a_search_with_no_winner_claims_no_more_than_it_tried(outcomes, changes, said):
    rows = tuple(Candidate("fp16", each, is_fresh=each == "fresh") for each in outcomes)
    original, check = Original(1.0, 1.0, None, None), CheckSummary(5, 0, False, True)
    tune = TuneResult(rows, None, None, True, False, original, False, check, 0.01, 9.0, 1.0, 9.0)
    assert said in " ".join(headline(dataclasses.replace(tune, **changes)))


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (lambda x: None, "returns no tensor"),
        (lambda x, calls=itertools.count(): next(calls), "different outputs"),  # noqa: B008
        (lambda x: x * math.nan, "returns NaN"),
        (lambda x, calls=itertools.count(): x + next(calls), "different outputs"),  # noqa: B008
    ],
)
def test_a_model_that_cannot_be_checked_is_refused(model, said):
    with pytest.raises(Failure, match=said):
        checker(model)


@pytest.mark.parametrize(
    "names", ["fold-bn+fp16+channels-last", "bf16+inference-mode", "autocast-bf16+channels-last"]
)
def test_a_sped_up_model_is_a_drop_in_and_leaves_the_original_alone(names):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval()
    model[1].running_mean.normal_()
    x = torch.randn(2, 3, 8, 8)
    with torch.no_grad():
        expected = model(x)
        output = speed_up(model, names.split("+"), x.device, "float32")[0](x)
        assert torch.equal(model(x), expected) and len(model) == 2
    assert output.is_contiguous() and not torch.equal(output, expected)
    torch.testing.assert_close(output, expected, atol=0.05, rtol=0)


def attempt(source, step):
    context = local_context(ModelRequest(source), Settings("cpu"))
    with torch.enable_grad():  # which puts back the mode that loading sets
        return Bench(context, TuneSpec()).attempt(Order((step,), (), is_final=False)).candidate


def test_a_speed_up_does_not_help_a_sleep_and_an_overflow_is_rejected(small):
    row = attempt(small("sleeper(5)"), "inference-mode")
    assert row.outcome == "accepted" and row.verdict != "faster"
    row = attempt(f"{Path(__file__).with_name('tune_models.py')}:trap", "fp16")
    assert row.outcome == "rejected" and "off by" in row.reason


@pytest.mark.parametrize(("bias", "said"), [(0, "only zeros"), (1, "hardly changes")])
def test_a_step_that_needs_the_check_is_rejected_where_no_check_could_fail(bias, said):
    source = f"{Path(__file__).with_name('tune_models.py')}:constant({bias})"
    for step in ("bf16", "int8", "fold-bn", "cuda-graph", "onnxruntime"):
        row = attempt(source, step)
        assert row.outcome == "rejected" and said in row.reason, row.reason
    row = attempt(source, "inference-mode")
    assert (row.outcome, row.output_error) == ("accepted", None)


def test_a_library_s_random_weights_are_rescaled_until_they_can_be_checked():
    pytest.importorskip("timm")
    source = "timm:test_vit(weight_init='jax')"  # Its head is all zeros.
    context = local_context(ModelRequest(source), Settings("cpu"))
    with torch.enable_grad():
        check = Bench(context, TuneSpec()).measure_baseline().check
    assert check.output_varies and check.weights_rescaled and not check.shows_nothing


def test_a_detector_that_finds_nothing_keeps_its_weights(monkeypatch):
    timm = pytest.importorskip("timm")

    class Detector(nn.Linear):
        def forward(self, x):
            scores = super().forward(x)
            return scores[scores > -1]

    def silent(*arguments, **options):
        model = Detector(4, 4)
        model.pretrained_cfg = {}
        nn.init.constant_(model.bias, -1e4)
        return model

    monkeypatch.setattr(timm, "create_model", silent)
    context = local_context(ModelRequest("timm:test_vit"), Settings("cpu", inputs=("2x4",)))
    with torch.enable_grad():
        check = Bench(context, TuneSpec()).measure_baseline().check
    assert check.shows_nothing and not check.weights_rescaled


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("detector(False)", "output is off by "),
        ("detector(True)", "output[1] is off by "),
        ("normalizing", "writes to its input"),
        ("boxing", "Use a tuple or a dict"),
    ],
)
def test_half_precision_is_rejected_where_the_caller_would_get_something_else(name, said):
    source = f"{Path(__file__).with_name('tune_models.py')}:{name}"
    for step in ("fp16", "bf16"):
        row = attempt(source, step)
        assert row.outcome == "rejected" and said in row.reason, row.reason
    assert attempt(source, "inference-mode").outcome == "accepted"


def test_a_half_model_may_run_in_float32():
    row = attempt(f"{Path(__file__).with_name('tune_models.py')}:in_half", "fp32")
    assert row.outcome == "accepted" and "t.to(torch.float16)" in row.code


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    ("name", "step", "outcome"),
    [
        ("positions", "bf16", "rejected"),
        ("positions", "inference-mode", "accepted"),
        ("positions", "fold-bn", "failed"),
        ("normed", "fold-bn", "failed"),
        ("normed", "channels-last", "accepted"),
        ("late_weights", "inference-mode", "accepted"),
    ],
)
def test_a_candidate_fares_as_its_code_would_on_a_model_never_called(name, step, outcome):
    source = f"{Path(__file__).with_name('tune_models.py')}:{name}"
    row = attempt(source, step)
    assert row.outcome == outcome, row.reason
    model, cpu = load(ModelRequest(source), print), torch.device("cpu")
    prepared = model.prepare(cpu, None, (), 0)
    with torch.no_grad(), pytest.raises(Failure) if outcome == "failed" else nullcontext():
        model.sped_up(prepared, cpu, [step]).call(*prepared.variants[0][0])


def test_a_speed_up_is_made_anew_once_the_weights_have_moved(small):
    model, cpu = load(ModelRequest(small("tiny")), print), torch.device("cpu")

    def sped_up():
        return model.sped_up(model.prepare(cpu, None, (), 0), cpu, ["inference-mode"]).call

    first = sped_up()
    assert sped_up() is first
    model.prepare(cpu, "float64", (), 0)  # as a run does that then fails
    assert sped_up() is not first


def test_ratios_and_their_verdicts():
    assert [round(t_975(n), 3) for n in (1, 11, 29, 1000)] == [12.706, 2.201, 2.045, 1.962]
    drifting = [1, 2, 4, 8]
    ratio = paired_ratio([each * 1.05 for each in drifting], drifting)
    assert (ratio.low, ratio.high) == pytest.approx((1.05, 1.05))
    assert (ratio.verdict, ratio.inverse().verdict) == ("slower", "faster")
    assert Ratio(1, 0.995, 1.005).verdict == "same"
    assert Ratio(1.02, 1.005, 1.04).verdict == "inconclusive"
