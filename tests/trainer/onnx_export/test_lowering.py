"""Each lowering rule computes in onnxruntime what its operation computes in torch."""

import numpy as np
import pytest
import torch

from ontick.core.policy.onnx_runtime import open_session
from ontick.trainer.onnx_export import lowering
from ontick.trainer.onnx_export.tracing import trace_to_onnx

aten = torch.ops.aten
INDICES = torch.tensor([[0, 2], [2, 2]])

# For each rule, functions of two [3, 4] matrices that reach it.
CASES = {
    "_softmax": [lambda x, y: x.softmax(1)],
    "_to_copy": [lambda x, y: (3 * x).long(), lambda x, y: (x > y).float()],
    "_unsafe_view": [lambda x, y: aten._unsafe_view(x, [12])],
    "abs": [lambda x, y: x.abs()],
    "add": [lambda x, y: x + y, lambda x, y: x + 1e-8, lambda x, y: x.long() + 0.5],
    "addmm": [lambda x, y: torch.addmm(torch.ones(3), x, y.t())],
    "alias": [lambda x, y: aten.alias(x)],
    "amax": [lambda x, y: x.amax(1), lambda x, y: x.amax(-2, keepdim=True)],
    "argmax": [lambda x, y: x.argmax(1), lambda x, y: x.argmax(0, keepdim=True)],
    "bmm": [lambda x, y: torch.bmm(x.unsqueeze(2), y.unsqueeze(1))],
    "cat": [lambda x, y: torch.cat([x, y]), lambda x, y: torch.cat([x, torch.ones(3, 1)], 1)],
    "clamp": [lambda x, y: x.clamp(-0.5, 0.5), lambda x, y: x.clamp(max=0.5), lambda x, y: x.clamp(min=0.5)],
    "clone": [lambda x, y: x.clone()],
    "cos": [lambda x, y: x.cos()],
    "detach": [lambda x, y: x.detach()],
    "div": [lambda x, y: x / y, lambda x, y: (3 * x).long() / 2],
    "embedding": [lambda x, y: torch.embedding(x, INDICES)],
    "embedding_dense_backward": [
        lambda x, y: aten.embedding_dense_backward(x.view(2, 2, 3), INDICES, 4, -1, False)
    ],
    "eq": [lambda x, y: x.round() == y.round(), lambda x, y: x.round() == 0],
    "exp": [lambda x, y: x.exp()],
    "expand": [lambda x, y: x.unsqueeze(0).expand(2, 3, 4), lambda x, y: x.expand(3, 4)],
    "floor": [lambda x, y: x.floor()],
    "ge": [lambda x, y: x.round() >= 0],
    "gt": [lambda x, y: x.round() > 0],
    "le": [lambda x, y: x.round() <= y.round()],
    "logical_and": [lambda x, y: torch.logical_and(x > 0, y > 0)],
    "lt": [lambda x, y: x.round() < y.round()],
    "maximum": [torch.maximum],
    "mean": [lambda x, y: x.mean(), lambda x, y: x.mean(1, keepdim=True), lambda x, y: x[:1].mean(0)],
    "minimum": [torch.minimum],
    "mm": [lambda x, y: x @ y.t()],
    "mul": [lambda x, y: x * y, lambda x, y: x * 0.999995],
    "neg": [lambda x, y: -x],
    "pow": [lambda x, y: 0.9**x, lambda x, y: x**2],
    "relu": [lambda x, y: x.relu()],
    "remainder": [lambda x, y: (9 * x).long() % 5],
    "round": [lambda x, y: ((4 * x).round() / 2).round()],
    "rsqrt": [lambda x, y: x.abs().rsqrt()],
    "rsub": [lambda x, y: 1 - x],
    "select": [lambda x, y: x[:, 1], lambda x, y: x[-1]],
    "sgn": [lambda x, y: x.round().sgn()],
    "sin": [lambda x, y: x.sin()],
    "slice": [lambda x, y: x[:, 1:3], lambda x, y: x[1:]],
    "split_with_sizes": [lambda x, y: x.split([1, 3], 1)[1], lambda x, y: x.split([3])[0]],
    "sqrt": [lambda x, y: x.abs().sqrt()],
    "squeeze": [lambda x, y: x[:, :1].squeeze(1)],
    "sub": [lambda x, y: x - y],
    "sum": [lambda x, y: x.sum(), lambda x, y: x.sum(0, keepdim=True), lambda x, y: (x > 0).sum(1)],
    "t": [lambda x, y: x.t()],
    "tanh": [lambda x, y: x.tanh()],
    "tanh_backward": [aten.tanh_backward],
    "threshold_backward": [lambda x, y: aten.threshold_backward(x, y.relu(), 0)],
    "transpose": [lambda x, y: x.view(3, 2, 2).transpose(1, 2)],
    "unsqueeze": [lambda x, y: x.unsqueeze(1)],
    "view": [lambda x, y: x.view(2, 6), lambda x, y: x.view(3, 2, 2)],
    "where": [lambda x, y: torch.where(x > 0, x, y), lambda x, y: torch.where(x > 0, y, torch.zeros(1))],
}


def sample_inputs(seed):
    generator = torch.Generator().manual_seed(seed)
    return {name: torch.randn(3, 4, generator=generator) for name in ("x", "y")}


@pytest.mark.parametrize("name", lowering.RULES)
def test_rule_matches_torch_on_inputs_other_than_the_traced_ones(name, monkeypatch):
    rule = lowering.RULES[name]
    calls = []

    def record_call(*arguments, **options):
        calls.append(name)
        return rule(*arguments, **options)

    monkeypatch.setitem(lowering.RULES, name, record_call)
    for function in CASES[name]:
        calls.clear()
        model = trace_to_onnx(lambda x, y, function=function: {"z": function(x, y)}, sample_inputs(0))
        assert calls
        inputs = sample_inputs(1)
        arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
        (actual,) = open_session(model.SerializeToString()).run(None, arrays)
        np.testing.assert_allclose(
            actual, function(*inputs.values()).numpy(), rtol=2e-6, atol=2e-7, strict=True
        )


def test_operation_without_a_rule_is_named():
    with pytest.raises(LookupError, match=r"aten.erf.* lowering.py"):
        trace_to_onnx(lambda x: {"y": x.erf()}, {"x": torch.ones(2)})
