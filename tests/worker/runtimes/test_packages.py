"""What is read from an AOTInductor package before any of its code runs.

test_tune_exports.py builds and runs a real one.
"""

import json
import zipfile

import torch
from loader_helpers import failure_of

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes import load
from latencygui.worker.runtimes.torch.formats.package_source import read_inputs

# These lines are from a package of torch 2.14 with an open batch and a channels_last image.
SOURCE = """
    inputs_info_[0].name = "arg3_1";
    inputs_info_[1].name = "arg5_1";
    int32_t arg3_1_expected_dtype = aoti_torch_dtype_float32();
    if (arg3_1_size[0] < 2) {
    if (arg3_1_size[0] > 64) {
    if (3 != arg3_1_size[1]) {
    if (8 != arg3_1_size[2]) {
    if (8 != arg3_1_size[3]) {
    if (192 != arg3_1_stride[0]) {
    if (1 != arg3_1_stride[1]) {
    if (24 != arg3_1_stride[2]) {
    if (3 != arg3_1_stride[3]) {
    int32_t arg5_1_expected_dtype = aoti_torch_dtype_int64();
    if (arg5_1_size[0] < 2) {
    if (arg5_1_size[0] > 64) {
    if (5 != arg5_1_size[1]) {
    if (5 != arg5_1_stride[0]) {
    if (1 != arg5_1_stride[1]) {
    __check_inputs_outputs(input_handles, output_handles);
    int64_t s23 = arg3_1_size[0];
    { assert_size_stride(arg5_1, {s23, 5L}, {5L, 1L}, "input"); }
"""


def package(path, source=SOURCE, **metadata):
    with zipfile.ZipFile(path, "w") as archive:
        folder = "model/data/aotinductor/model"
        archive.writestr("model/archive_format", "pt2")
        archive.writestr(f"{folder}/a.wrapper.cpp", source)
        archive.writestr(f"{folder}/a.wrapper.so", b"no native code")
        text = json.dumps({"AOTI_DEVICE_KEY": "cpu", **metadata})
        archive.writestr(f"{folder}/a.wrapper_metadata.json", text)
    return path


def refusal(path, **options):
    return failure_of(load, ModelRequest(str(path), **options), print)


def test_inputs_are_made_as_the_package_wants_them_and_others_are_told_apart():
    image, ids = read_inputs(SOURCE)
    assert str(image) == "[1 to 64, 3, 8, 8] of float32, channels_last"
    plan, variables = image.usual("", torch.float32), {"torch": torch, "device": "cpu"}
    x = plan.make(torch.device("cpu"), torch.float32, torch.Generator())
    shown = eval(plan.code(torch.float32), variables | {"generator": None})
    assert image.takes(x, symbols := {}) and image.takes(shown, {}) and x.shape == (1, 3, 8, 8)
    for other in (x.contiguous(), x.double(), x[0], x[..., :7], x.expand(65, -1, -1, -1)):
        assert not image.takes(other, {})
    assert ids.takes(torch.zeros(1, 5).long(), symbols)
    assert not ids.takes(torch.zeros(2, 5).long(), symbols)
    assert read_inputs('inputs_info_[0].name = "arg0_1";') is None


def test_a_package_needs_trust_and_one_that_cannot_run_here_says_why(tmp_path):
    path = tmp_path / "net.pt2"
    asked = refusal(package(path))
    assert asked.id == "needs-trust" and "native code" in asked.text
    assert "Cannot load the package net.pt2" in refusal(path, trust=True).text
    assert "no model called 'other'" in refusal(path, weights="other").text
    others = [{"AOTI_DEVICE_KEY": "xpu"}, {"AOTI_MACHINE": "s390x"}]
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        others.append({"AOTI_CPU_ISA": "AVX512"})
    for metadata in others:
        text = refusal(package(path, **metadata)).text
        assert f"{min(metadata.values())}, and this machine has" in text and "Build it" in text
    assert "without its weights" in refusal(package(path, "move(cubin_dir),\n false) {")).text

    whole = package(path).read_bytes()
    path.write_bytes(whole.replace(b"no native", b"no nature"))
    assert "the checksum of its .so file is wrong" in refusal(path, trust=True).text
    path.write_bytes(whole[:-100])
    assert "truncated or damaged" in refusal(path, trust=True).text
