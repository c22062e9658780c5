"""The Transformer's encoder layer."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans.kernels.checks import as_count
from rietrans.nn._activation import Activation, Dropout
from rietrans.nn._attention import MultiheadAttention
from rietrans.nn._layer import Device, OnManifold, as_manifold, expect_points_axis
from rietrans.nn._layer_norm import LayerNorm
from rietrans.nn._limits import Limited, MaxNorm, residual_limit
from rietrans.nn._linear import Linear
from rietrans.nn._masks import as_mask, hides, invalid, take_unchecked, with_origins
from rietrans.nn._points import Points, hand_to
from rietrans.nn._translation import added

_ACTIVATIONS = {"relu": torch.nn.ReLU, "gelu": torch.nn.GELU}


class TransformerEncoderLayer(Limited, OnManifold):
    """torch's layer with `norm_first` and `batch_first`, and with ⊕ for both sums.

    The call is `(src, src_mask=None, src_key_padding_mask=None, is_causal=False)`, with the masks
    of `MultiheadAttention`. `torch.nn.TransformerEncoder` can stack it.

    Args:
        manifold: Where the points lie.
        nhead: The number of heads, which need not divide the dimension.
        dim_feedforward: The least dimension between the two `Linear` layers; by default 4 · dim.
        dropout: The probability in the four places where torch's layer drops out.
        activation: `"relu"`, `"gelu"`, or a module or a callable on coordinates.
        batch_first: This and `norm_first` are taken from code for torch, and must be True.
        head_manifold: That of each head; by default `manifold.with_dim(⌈dim / nhead⌉)`.
        feedforward_manifold: Takes the place of `manifold.with_dim(dim_feedforward)`.
        max_norm: That of both sums, as for `Residual`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [..., length, *point] to the same.

    Examples:
        >>> m = rietrans.manifold("spd-lem", 4)
        >>> rietrans.nn.TransformerEncoderLayer(m, nhead=2)(m.random(8, 20)).shape
        torch.Size([8, 20, 4, 4])
    """

    def __init__(
        self,
        manifold: Manifold,
        nhead: int,
        dim_feedforward: int | None = None,
        dropout: float = 0.1,
        *,
        activation: str | Callable[[Tensor], Tensor] = torch.relu,
        batch_first: Literal[True] = True,
        norm_first: Literal[True] = True,
        head_manifold: Manifold | None = None,
        feedforward_manifold: Manifold | None = None,
        max_norm: MaxNorm = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        self._set_max_norm(max_norm, residual_limit(manifold))
        if not (batch_first and norm_first):
            raise ValueError("this layer is always batch_first and norm_first; leave both out")
        if isinstance(activation, str):
            if activation not in _ACTIVATIONS:
                raise ValueError(
                    f"activation must be 'relu', 'gelu' or a callable, got {activation!r}"
                )
            activation = _ACTIVATIONS[activation]()
        if feedforward_manifold is None:
            width = 4 * manifold.dim if dim_feedforward is None else dim_feedforward
            feedforward_manifold = manifold.with_dim(as_count("dim_feedforward", width))
        elif dim_feedforward is not None:
            raise ValueError("give dim_feedforward or feedforward_manifold, not both")
        m, wide = manifold, as_manifold("feedforward_manifold", feedforward_manifold)
        like: dict[str, Any] = {"device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            m, as_count("nhead", nhead), dropout, head_manifold=head_manifold, **like
        )
        self.norm1, self.norm2 = LayerNorm(m, **like), LayerNorm(m, **like)
        self.linear1, self.linear2 = Linear(m, wide, **like), Linear(wide, m, **like)
        self.activation, self.dropout = Activation(wide, activation, **like), Dropout(wide, dropout)
        self.dropout1, self.dropout2 = Dropout(m, dropout), Dropout(m, dropout)

    def reset_parameters(self) -> None:
        """Reset the layers within."""
        norms = self.norm1, self.norm2
        for layer in (self.self_attn, self.linear1, self.activation, self.linear2, *norms):
            layer.reset_parameters()

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        expect_points_axis(self, "length", x, item)

    def forward_points(
        self,
        src: Tensor | Points,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Points:
        m = self.manifold
        x = take_unchecked(self, src, m)
        if src_key_padding_mask is not None:
            mask = as_mask(self, "src_key_padding_mask", src_key_padding_mask, x, tuple(x._batch))
            x = with_origins(x, hides(mask) & invalid(x))
        masks = src_key_padding_mask, src_mask, is_causal
        step = hand_to(self.self_attn, hand_to(self.norm1, x), None, None, *masks)
        x = step = added(m, x, self.take_points(hand_to(self.dropout1, step), m), self.max_norm)
        inner = self.linear1, self.activation, self.dropout, self.linear2
        for layer in (self.norm2, *inner, self.dropout2):
            step = hand_to(layer, step)
        return added(m, x, self.take_points(step, m), self.max_norm)

    def extra_repr(self) -> str:
        attention, wide = self.self_attn, self.linear1.target
        sizes = f"{self.manifold}, nhead={attention.num_heads}, feedforward_manifold={wide}"
        return f"{sizes}, {attention._settings()}"
