"""Small ONNX files."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHT = np.arange(512, dtype="float32").reshape(32, 16) / 512


def write(path, nodes, inputs, weights, **options):
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **options)
    return path


def linear(path, name="x", batch="batch", **options):
    nodes = [helper.make_node("MatMul", [name, "w"], ["y"], "product")]
    return write(path, nodes, [(name, TensorProto.FLOAT, [batch, 32])], {"w": WEIGHT}, **options)


def with_external_data(path):
    return linear(path, save_as_external_data=True, location="weights.data", size_threshold=0)


def embedding(path):
    nodes = [
        helper.make_node("Gather", ["w", "input_ids"], ["rows"]),
        helper.make_node("Cast", ["attention_mask"], ["kept"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["kept", "rows"], ["y"]),
    ]
    names = ("input_ids", "attention_mask")
    inputs = [(name, TensorProto.INT64, ["batch", "sequence"]) for name in names]
    return write(path, nodes, inputs, {"w": WEIGHT})


def looping(path):
    def values(*described):
        return [helper.make_tensor_value_info(*each) for each in described]

    flag, row = (TensorProto.BOOL, []), (TensorProto.FLOAT, [1, 32])
    body = helper.make_graph(
        [helper.make_node("Tanh", ["before"], ["after"], "step")],
        "body",
        values(("turn", TensorProto.INT64, []), ("goes_on", *flag), ("before", *row)),
        values(("goes_on", *flag), ("after", *row)),
    )
    nodes = [helper.make_node("Loop", ["turns", "", "x"], ["y"], body=body)]
    return write(path, nodes, [("x", *row)], {"turns": np.array(3)})
