"""Downloads about 850 MB, so it runs only with LATENCYGUI_TEST_HUB=1."""

import copy
import os

import pytest
import torch
from loader_helpers import call, load, prepare

pytestmark = pytest.mark.skipif(
    not os.environ.get("LATENCYGUI_TEST_HUB"), reason="downloads models"
)


@pytest.mark.parametrize(
    ("repo", "auto_class"),
    [
        ("timm/resnet18.a1_in1k", None),
        ("microsoft/resnet-50", "AutoModelForImageClassification"),
        ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
        ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    ],
)
def test_real_models_give_their_own_library_s_outputs(repo, auto_class):
    import huggingface_hub
    import timm
    import transformers

    if auto_class:
        reference = getattr(transformers, auto_class).from_pretrained(repo).eval()
    else:
        reference = timm.create_model(f"hf-hub:{repo}", pretrained=True).eval()
    # Weights mapped from a file are unaligned, which picks kernels that round differently.
    reference = copy.deepcopy(reference)
    for source in (f"hf:{repo}", huggingface_hub.hf_hub_download(repo, "model.safetensors")):
        loaded = load(source)
        prepared = prepare(loaded)
        assert loaded.info.parameters == sum(weight.numel() for weight in reference.parameters())
        assert not loaded.info.random_weights
        torch.testing.assert_close(call(prepared), call(prepared, reference), rtol=0, atol=0)
