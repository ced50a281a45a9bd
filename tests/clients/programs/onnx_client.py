"""A small network on ONNX Runtime's WebGPU provider, which runs on Dawn. Prints a checksum."""

import hashlib

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
weights = [
    numpy_helper.from_array(random.standard_normal(shape).astype("f4"), name)
    for name, shape in [("first", (64, 96)), ("second", (96, 16))]
]
nodes = [
    helper.make_node("MatMul", ["x", "first"], ["hidden"]),
    helper.make_node("Tanh", ["hidden"], ["active"]),
    helper.make_node("MatMul", ["active", "second"], ["scores"]),
    helper.make_node("Softmax", ["scores"], ["y"]),
]
graph = helper.make_graph(
    nodes,
    "network",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [32, 64])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [32, 16])],
    weights,
)
model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
session = onnxruntime.InferenceSession(
    model.SerializeToString(), providers=["WebGpuExecutionProvider"]
)
for _ in range(2):
    (y,) = session.run(None, {"x": random.standard_normal((32, 64)).astype("f4")})
print(hashlib.md5(y.tobytes()).hexdigest())
