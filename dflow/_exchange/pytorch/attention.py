"""PyTorch's two functions of attention. The arguments have PyTorch's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.refusals import only
from dflow._exchange.tracing import layers
from dflow._exchange.tracing.attention import attend
from dflow._exchange.tracing.joins import combine
from dflow._exchange.tracing.tensor import Tensor
from dflow._exchange.tracing.trace import Lost

_WEIGHTS = Lost("it uses the weights of an attention. Get them from attention_weights instead.")


def _allowed(mask: Any, true_hides: bool) -> Array:
    """A mask of numbers is added to the scores."""
    mask = layers.constant(not true_hides if mask is None else mask, "mask")
    if mask.dtype == bool:
        return np.asarray(mask != true_hides)
    if ((mask != 0) & (mask > -1e9)).any():
        raise UnsupportedError("its mask adds a bias to the scores.")
    return np.asarray(mask == 0)


def scaled_dot_product(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    only("dropout_p", dropout_p, 0)
    if scale is not None:
        query = combine("multiply", query, scale * query.shape[-1] ** 0.5)
    given = [x if x.ndim == 4 else x.with_rank(3).unsqueeze(1) for x in (query, key, value)]
    only("number of key heads", given[1].shape[1], heads := given[0].shape[1])
    q, k, v = (x.transpose([2, 0, 1, 3]).reshape([x.shape[2], x.shape[0], -1]) for x in given)
    allowed = _allowed(attn_mask, true_hides=False)
    y = attend(
        q,
        k,
        v,
        heads,
        allowed & np.tri(q.shape[0], k.shape[0], dtype=bool) if is_causal else allowed,
    )
    y = y.reshape([*y.shape[:2], heads, -1]).transpose([1, 2, 0, 3])
    return y.reshape([*query.shape[:-1], -1])


def multi_head(
    name_of: Callable[[Array], str | None],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Array,
    out_proj_bias: Any,
    training: bool = False,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    **others: Any,
) -> list[Tensor]:
    only("add_bias_kv", bias_k is not None, False)
    only("add_zero_attn", add_zero_attn, False)
    only("kdim or vdim", use_separate_proj_weight, False)
    only("static_k or static_v", any(each is not None for each in others.values()), False)
    name, width = name_of(in_proj_weight), embed_dim_to_check
    given = [x if x.ndim == 3 else x.unsqueeze(1) for x in (query, key, value)]
    projected = {
        x: layers.linear(each, in_proj_weight, in_proj_bias, name and f"{name}.in_proj")
        for x, each in zip((query, key, value), given, strict=True)
    }
    q, k, v = (
        projected[x].slice(2, slice(at * width, (at + 1) * width))
        for at, x in enumerate((query, key, value))
    )
    allowed, present = (_allowed(each, true_hides=True) for each in (attn_mask, key_padding_mask))
    y = attend(q, k, v, num_heads, allowed & np.atleast_2d(present)[:, None, None])
    y = layers.linear(y, out_proj_weight, out_proj_bias, name_of(out_proj_weight))
    y = y if query.ndim == 3 else y.squeeze(1)
    if not need_weights:
        return [y]
    shape = [
        *query.shape[1:-1],
        *[num_heads] * (not average_attn_weights),
        query.shape[0],
        key.shape[0],
    ]
    return [
        y,
        Tensor(y.trace, np.broadcast_to(y.trace.columns(_WEIGHTS), shape), ((),) * len(shape)),
    ]
