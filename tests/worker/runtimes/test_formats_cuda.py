import pytest
import torch
from checkpoint_samples import SAMPLES, digits
from loader_helpers import CPU, call, fresh_imports, load, prepare  # noqa: F401

from latencygui.worker.runtimes.torch import adopt

pytestmark = pytest.mark.cuda
CUDA = torch.device("cuda", 0)


@pytest.mark.parametrize(
    "kind",
    [
        "state_dict",
        "whole_module",
        "torchscript_traced",
        "torchscript_scripted",
        "torchscript_frozen",
        "exported",
        "transformers_folder",
    ],
)
def test_each_format_gives_the_same_output_on_cuda_and_back(kind, tmp_path):
    sample = SAMPLES[kind](tmp_path)
    loaded = load(sample.path, trust=sample.error == "needs-trust")
    on_cpu = call(prepare(loaded))
    prepared = prepare(loaded, device=CUDA)
    output = call(prepared)
    assert output.device == CUDA
    torch.testing.assert_close(output.cpu(), on_cpu, rtol=2e-2, atol=2e-2)  # cuDNN uses TF32

    variables = {"torch": torch, "device": CUDA}
    exec(prepared.workload.setup_code, variables)
    rebuilt = eval(f"model({prepared.workload.arguments_code})", variables)
    torch.testing.assert_close(getattr(rebuilt, "logits", rebuilt), output, rtol=2e-2, atol=2e-2)
    torch.testing.assert_close(call(prepare(loaded)), on_cpu)


def test_half_precision_weights_run_as_stored(tmp_path):
    prepared = prepare(load(SAMPLES["fine_tuned_half"](tmp_path).path), device=CUDA)
    assert (prepared.workload.dtype, call(prepared).dtype) == ("float16", torch.float16)


@pytest.mark.parametrize("model", [torch.nn.Conv2d(4, 4, 1), torch.sin])
def test_a_live_example_on_the_gpu_is_varied(model):
    x = torch.randn(1, 4, 8, 8, device=CUDA).contiguous(memory_format=torch.channels_last)
    model = model.to(CUDA) if isinstance(model, torch.nn.Module) else model
    (made,), _ = prepare(adopt(model, x), device=CUDA, vary=2).variants[1]
    assert (made.shape, made.device, made.stride(3)) == ((1, 4, 16, 16), CUDA, 4)


def test_a_live_module_is_guessed_at_and_returned_to_its_gpu():
    model = digits().to(CUDA)
    address = model[0].weight.data_ptr()
    loaded = adopt(model, None)
    assert loaded.home_device == CUDA
    assert call(prepare(loaded, device=CUDA, vary=2), variant=1).shape == (2, 3)
    assert call(prepare(loaded, device=CPU, dtype="float64")).device == CPU
    loaded.release()
    assert model[0].weight.data_ptr() == address
