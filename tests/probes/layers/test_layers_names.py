"""The names of kernels and the icicle chart, from a call that was profiled on an H200."""

import pytest
from made_runs import launch_bound_call

from latencygui.probes.layers.kernel_names import readable_name
from latencygui.probes.layers.rows import tree_rows
from latencygui.probes.layers.tab.boxes import draw_icicle
from latencygui.probes.layers.tab.span_chart import SpanChart


@pytest.fixture(scope="module")
def call():
    return launch_bound_call()


def test_a_kernel_is_named_by_its_job_and_an_operator_is_left_alone(call):
    names = {readable_name(name) for name in call.timeline.names}
    assert names >= {
        "aten::lstm",
        "layout change: nchwToNhwc",
        "convolution: cutlass_tensorop_s1688fprop_optimized_tf32_128x128_16x4_nhwc_align4",
        "matrix product: cutlass_80_tensorop_s1688gemm_64x64_16x6_tn_align4",
        "elementwise: add",
        "elementwise: clamp_scalar",
        "elementwise: direct_copy",
        "elementwise: Fill",
        "recurrent cell: elemWiseRNNcell",
    }
    assert not any(sign in name for name in names for sign in ("<", "(", "void "))


@pytest.mark.parametrize(
    "name", ["Memcpy DtoD (Device -> Device)", "triton_poi_fused_add_0", "void "]
)
def test_another_name_stays_as_it_is(name):
    assert readable_name(name) == name


def test_the_layers_fill_the_icicle_of_a_launch_bound_model(qtbot, call):
    chart = SpanChart("icicle", 22, has_axis=False)
    draw_icicle(chart, call, tree_rows(call))
    assert call.idle_ms > 3 * call.busy_ms and chart.view_ms == pytest.approx(
        (0, call.total_ms), rel=1e-3
    )
    colours = {box.label.split()[0]: box.colour for box in chart.boxes}
    assert len({colours[name] for name in ("(model)", "lstm", "Conv1d", "head", "ReLU")}) == 5
