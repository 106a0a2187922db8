"""The reference of the row, product and expert ops against torch, transformers and the `gguf` package."""

from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from torch.nn import functional
from transformers import GptOssConfig
from transformers.activations import ACT2FN
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssMLP, GptOssTopKRouter
from transformers.models.llama4.modeling_llama4 import Llama4Router
from transformers.models.mixtral.modeling_mixtral import MixtralTopKRouter
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeTopKRouter

ACTIVATIONS = ["silu", "gelu_pytorch_tanh", "gelu", "quick_gelu", "relu", "sigmoid"]  # as ops::Activation
TABLE_TYPES = {Type.F32: None, Type.F16: 0, Type.BF16: 1, Type.Q8_0: 2, Type.Q4_0: 3}  # as ops::CacheType
SIGMOID = 1


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def blank(*shape, dtype=np.float32):
    return np.full(shape, 99, dtype)


def assert_close(found, wanted, tolerance=1e-6):
    np.testing.assert_allclose(found, np.asarray(wanted), rtol=tolerance, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("affine", [False, True])
def test_layer_norm(run_op, affine):
    x = torch.randn(3, 77) * torch.tensor([[1], [1], [3e-3]]) + torch.tensor([[0], [1e5], [0]])
    weight, bias = torch.randn(2, 77) if affine else (None, None)
    found = run_op("LayerNorm", in_=x, weight=weight, bias=bias, epsilon=1e-5, out=blank(3, 77), rows=3, width=77).out
    parameters = (weight.double(), bias.double()) if affine else ()
    assert_close(found, functional.layer_norm(x.double(), [77], *parameters, eps=1e-5))


@pytest.mark.parametrize("has_sinks", [False, True])
def test_soft_max_gives_zeros_for_a_fully_masked_row(run_op, has_sinks):
    x = 4 * torch.randn(2, 3, 5, 9)
    mask = torch.randn(5, 9) + torch.full((5, 9), -torch.inf).triu()
    sinks = torch.randn(3) if has_sinks else None
    sizes = {"rows": 30, "width": 9, "heads": 3, "queries": 5}
    found = run_op("SoftMax", in_=x, scale=0.5, mask=mask, sinks=sinks, out=blank(*x.shape), **sizes).out
    scores = 0.5 * x + mask
    if has_sinks:
        scores = torch.cat([scores, sinks.reshape(3, 1, 1).expand(2, 3, 5, 1)], -1)
    assert_close(found[:, :, 1:], scores.softmax(-1)[:, :, 1:, :9])
    assert not found[:, :, 0].any()


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_up_to_huge_inputs(run_op, name, gated):
    gate, up = 3 * torch.randn(2, 4, 50)
    gate[0, :2] = torch.tensor([1e4, -1e4])
    fields = {"gate": gate, "up": up if gated else None, "out": blank(4, 45), "rows": 4, "width": 45, "stride": 50}
    wanted = ACT2FN[name](gate.double()) * (up if gated else 1)
    assert_close(run_op("Glu", activation=ACTIVATIONS.index(name), **fields).out, wanted[:, :45])


def test_a_gate_with_a_stride_of_its_own(run_op):
    gate, up = torch.randn(4, 50), torch.randn(4, 20)
    sizes = {"rows": 4, "width": 20, "stride": 50, "up_stride": 20}
    found = run_op("Glu", activation=ACTIVATIONS.index("sigmoid"), gate=gate, up=up, out=blank(4, 20), **sizes).out
    assert_close(found, gate[:, :20].sigmoid() * up)


@pytest.mark.parametrize("weighted", [False, True])
def test_blend_with_every_part(run_op, weighted):
    x, addend = torch.randn(2, 4, 5, 7)  # the last two of the five heads are a gap
    weight, row_scales = torch.randn(7) if weighted else None, torch.randn(4)
    parts = {"norm_epsilon": 0.1, "norm_weight": weight, "row_scales": row_scales, "addend": addend}
    numbers = {"in_scale": 1.5, "scale": 0.75, "soft_cap": 2, "rows": 4, "heads": 3, "width": 7, "stride": 35}
    found = run_op("Blend", in_=x, out=blank(4, 5, 7), **parts, **numbers).out
    summed = 0.75 * (functional.rms_norm(x, [7], weight, 0.1) * row_scales[:, None, None] * 1.5 + addend)
    assert_close(found[:, :3], 2 * torch.tanh(summed / 2)[:, :3])
    assert (found[:, 3:] == 99).all()


def test_the_cap_of_a_blend_hides_no_infinity(run_op):
    x = np.float32([1e30, np.inf, -np.inf, np.nan])
    found = run_op("Blend", in_=x, out=blank(4), soft_cap=30, rows=1, width=4, stride=4).out
    np.testing.assert_array_equal(found, [30, np.nan, np.nan, np.nan])


def test_top_k(run_op):
    x = torch.randn(2, 5000)
    x[1] = x[1].round()
    x[1, [7, 4000, 9]] = torch.tensor([torch.inf, torch.nan, -torch.inf])
    found = run_op("TopK", in_=x, indices=blank(2, 60, dtype=np.uint32), values=blank(2, 60), rows=2, width=5000, k=60)
    np.testing.assert_array_equal(found.values, x.topk(60).values)
    np.testing.assert_array_equal(found.indices, x.argsort(descending=True, stable=True)[:, :60])


@pytest.mark.parametrize("kind", TABLE_TYPES, ids=lambda kind: kind.name)
def test_rows_come_back_from_a_table_as_gguf_quantizes_them(run_op, kind):
    width = 96 if kind in (Type.Q8_0, Type.Q4_0) else 33
    x = torch.randn(4, width).numpy()
    table = {"table_type": TABLE_TYPES[kind], "table_rows": 20, "table_width": width}
    indices = np.uint32([19, 3, 20, 4])
    data = run_op("SetRows", table=np.zeros(8192, np.uint8), indices=indices, in_=x, rows=4, **table).table
    found = run_op(
        "GetRows", table=data, indices=np.arange(21, dtype=np.uint32), out=blank(21, width), rows=21, **table
    )
    wanted = np.zeros((21, width))
    wanted[indices] = gguf.dequantize(gguf.quantize(x, kind), kind)
    wanted[20] = np.nan
    np.testing.assert_array_equal(found.out, wanted)


def view_fields(name, memory, view):
    return {
        name: memory.flatten().view(torch.uint8),
        f"{name}_first": view.storage_offset(),
        f"{name}_outer": view.shape[0],
        f"{name}_inner": view.shape[1],
    } | {f"{name}_stride{axis}": stride for axis, stride in enumerate(view.stride())}


@pytest.mark.parametrize(
    ("kind", "dtype"), [(Type.F32, torch.float32), (Type.F16, torch.float16), (Type.BF16, torch.bfloat16)]
)
def test_batched_product_of_permuted_views(run_op, kind, dtype):
    a_memory, b_memory = torch.randn(12, 2, 2, 8).to(dtype), torch.randn(5, 6, 1, 22)
    a, b = a_memory.permute(1, 2, 3, 0)[:, :, 1:, :11], b_memory.permute(2, 1, 0, 3)[..., ::2]
    sizes = {"batches_outer": 2, "batches_inner": 6, "rows": 5, "outputs": 7, "columns": 11}
    views = view_fields("a", a_memory, a) | view_fields("b", b_memory, b)
    found = run_op("BatchedMatmul", format=kind, out=blank(2, 6, 5, 7), **views, **sizes).out
    assert_close(found, b.double() @ a.double().repeat_interleave(3, dim=1).mT)


def route(run_op, logits, used, **settings):
    rows, experts = logits.shape
    results = {"ids": blank(rows, used, dtype=np.uint32), "weights": blank(rows, used)}
    return run_op("Route", logits=logits, rows=rows, experts=experts, used=used, **results, **settings)


def randomised(module):
    for tensor in module.state_dict().values():
        tensor.normal_(std=0.3)
    return module


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (MixtralTopKRouter, {"renormalises": True}),
        (Qwen3MoeTopKRouter, {}),
        (GptOssTopKRouter, {"gates_chosen": True}),
        (Llama4Router, {"gating": SIGMOID, "gates_chosen": True}),
        (DeepseekV3TopkRouter, {"gating": SIGMOID, "renormalises": True, "scale": 2.5}),
    ],
)
def test_routers(run_op, kind, settings):
    sizes = {"hidden_size": 16, "num_experts": 24, "num_local_experts": 24, "num_experts_per_tok": 4}
    scaling = {"norm_topk_prob": "renormalises" in settings, "routed_scaling_factor": 2.5}
    router = randomised(kind(SimpleNamespace(n_group=1, topk_group=1, **sizes, **scaling)))
    if kind is Llama4Router:
        wanted, logits = router(torch.randn(9, 16))
    else:
        logits, weights, ids = router(torch.randn(9, 16))
        wanted = torch.zeros(9, 24).scatter(1, ids, weights)
    found = route(run_op, logits, 4, selection_bias=getattr(router, "e_score_correction_bias", None), **settings)
    by_expert = np.zeros((9, 24))
    np.put_along_axis(by_expert, found.ids, found.weights, 1)
    assert_close(by_expert, wanted)


def expert_product(run_op, weights, x, used, kind=Type.F32, **fields):
    experts, outputs, columns = weights.shape
    matrix = {"weights_format": kind, "weights_rows": experts * outputs, "weights_columns": columns}
    sizes = {"rows": len(x), "experts": experts, "used": used, "shared_input": x.ndim == 2}
    data = gguf.quantize(weights.numpy(), kind)
    return run_op(
        "ExpertMatmul", weights=data, in_=x, out=blank(len(x), used, outputs), **matrix, **sizes, **fields
    ).out


def test_a_whole_layer_of_gpt_oss(run_op):
    config = GptOssConfig(hidden_size=32, intermediate_size=20, num_local_experts=6, num_experts_per_tok=3)
    config._experts_implementation = "eager"
    layer = randomised(GptOssMLP(config))
    experts, x = layer.experts, 3 * torch.randn(5, 32)

    chosen = route(run_op, layer.router(x)[0], 3, gates_chosen=True)
    both, biases = experts.gate_up_proj.mT, experts.gate_up_proj_bias
    gate, up = (expert_product(run_op, both[:, i::2], x, 3, bias=biases[:, i::2], ids=chosen.ids) for i in (0, 1))
    assert gate.max() > 7 and up.min() < -7 and up.max() > 7
    clamped = {"activation": ACTIVATIONS.index("quick_gelu"), "limit": 7, "up_offset": 1}
    hidden = run_op("Glu", gate=gate, up=up, out=blank(5, 3, 20), rows=15, width=20, stride=20, **clamped).out
    down = expert_product(run_op, experts.down_proj.mT, hidden, 3, bias=experts.down_proj_bias, ids=chosen.ids)
    found = run_op("SumExperts", residual=True, weights=chosen.weights, in_=down, out=x, rows=5, used=3, width=32).out
    assert_close(found, x + layer(x[None])[0][0], tolerance=3e-5)  # transformers sums in single precision


def test_batched_product_of_quantized_weights(run_op):
    weights, x = torch.randn(2, 7, 64), torch.randn(3, 6, 64)
    decoded = torch.tensor(gguf.dequantize(gguf.quantize(weights.numpy(), Type.Q4_0), Type.Q4_0))
    wanted = torch.einsum("snk,rsk->rsn", decoded.double().repeat_interleave(3, dim=0), x.double())
    assert_close(expert_product(run_op, weights, x, 6, Type.Q4_0), wanted)


def test_an_expert_scales_its_products_and_not_its_bias(run_op):
    weights, x, bias, scales = torch.randn(3, 7, 16), torch.randn(4, 16), torch.randn(3, 7), torch.randn(3)
    ids = torch.randint(3, (4, 2))
    wanted = torch.einsum("rsnk,rk->rsn", weights[ids].double(), x.double()) * scales[ids, None] + bias[ids]
    assert_close(expert_product(run_op, weights, x, 2, ids=ids.int(), bias=bias, scales=scales), wanted)


SIX = blank(6)
ROWS = {"in_": SIX, "out": SIX, "rows": 2, "width": 3}
TABLE = {"table": SIX, "table_rows": 2, "table_width": 3, "indices": SIX, "rows": 2}
GLU = {"gate": SIX, "out": SIX, "rows": 2, "width": 3}
STACK = {"weights": SIX, "weights_format": Type.F32, "weights_rows": 6, "weights_columns": 1, "rows": 1, "used": 2}
BATCHED = {"format": Type.F32, "out": SIX, "rows": 1, "outputs": 2, "columns": 3, "batches_outer": 1}
BATCHED |= {"batches_inner": 3} | {k: v for n in "ab" for k, v in view_fields(n, *[torch.ones(1, 1, 2, 3)] * 2).items()}


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        ("LayerNorm", ROWS | {"bias": blank(2)}, "LayerNorm::bias has 8 bytes, but needs 12"),
        ("LayerNorm", ROWS | {"width": 0}, "LayerNorm::in has a size of 0: [2][0]"),
        ("LayerNorm", ROWS | {"rows": 2**31, "width": 2**31}, "the limit is 2 GiB"),
        ("SoftMax", ROWS | {"heads": 3}, "SoftMax::rows is 2, but must be a positive multiple of heads times queries"),
        ("Glu", GLU | {"stride": 2}, "Glu::stride is 2, which is less than the width, 3"),
        ("Glu", GLU | {"stride": 4}, "Glu::gate has 24 bytes, but needs 28"),
        ("Glu", GLU | {"stride": 3, "up": SIX, "up_stride": 4}, "Glu::up has 24 bytes, but needs 28"),
        ("Blend", ROWS | {"stride": 2}, "Blend::stride is 2, which is less than a row's 3 values"),
        ("Blend", ROWS | {"stride": 3, "addend": blank(5)}, "Blend::addend has 20 bytes, but needs 24"),
        ("Blend", ROWS | {"stride": 3, "soft_cap": -1}, "the soft cap must be positive and finite"),
        ("TopK", {"in_": blank(600), "rows": 1, "width": 600, "k": 513}, "TopK::k is 513, but must be from 1 to 512"),
        ("GetRows", TABLE | {"table_type": 2}, "Table::width is 3, but must be a positive multiple of a block, 32"),
        ("SetRows", TABLE | {"table_type": 0}, "Table::data has 24 bytes, but needs 128"),
        ("BatchedMatmul", BATCHED | {"format": Type.Q4_0}, "format is Q4_0, but must be F32, F16 or BF16"),
        ("BatchedMatmul", BATCHED | {"a_inner": 2}, "batches.inner is 3, but must be a positive multiple"),
        ("BatchedMatmul", BATCHED | {"a_first": 1}, "BatchedMatmul::a has 24 bytes, but needs 28"),
        ("Route", {"rows": 1, "experts": 4, "used": 5}, "Route::used is 5, but must be from 1 to 4"),
        ("ExpertMatmul", STACK | {"experts": 4}, "weights.rows is 6, but must be a positive multiple of the experts"),
        ("ExpertMatmul", STACK | {"experts": 3}, "without ids, ExpertMatmul::used is 2"),
        ("SumExperts", ROWS | {"weights": SIX, "used": 2}, "SumExperts::in has 24 bytes, but needs 48"),
    ],
)
def test_inconsistent_sizes_are_refused(run_op, op, fields, message):
    with pytest.raises(ValueError) as refusal:
        run_op(op, **fields)
    assert message in str(refusal.value)
