"""The Transformer's encoder."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._torch.modes import modes
from rietrans.kernels.checks import as_count
from rietrans.nn._attention.masks import Masks, Spoilt, take_unchecked
from rietrans.nn._attention.multihead import MultiheadAttention
from rietrans.nn._base.layer import (
    Device,
    Layer,
    as_manifold,
    ends_of,
    expect_points_axis,
)
from rietrans.nn._base.limits import Limited, MaxNorm, residual_limit
from rietrans.nn._base.points import Points, hand_to
from rietrans.nn._containers.translation import added
from rietrans.nn._dense.activation import Activation, Dropout
from rietrans.nn._dense.linear import Linear
from rietrans.nn._norm.layer import LayerNorm

_ACTIVATIONS = {"relu": torch.nn.ReLU, "gelu": torch.nn.GELU}


class TransformerEncoderLayer(Limited):
    """torch's layer with `norm_first` and `batch_first`, and with ⊕ for both sums.

    The call is `(src, src_mask=None, src_key_padding_mask=None, is_causal=False)`, with the masks
    of `MultiheadAttention`. `TransformerEncoder` stacks it.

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
        masks, spoilt = (src_key_padding_mask, src_mask, is_causal), None
        names, heads = ("src_key_padding_mask", "src_mask"), self.self_attn.num_heads
        if (screen := Masks(self, names, x, x._batch[-1], heads, *masks)).given:
            x, _, _, spoilt = screen.screened(x, x, x)
            if modes.validating and spoilt.any():
                self.take_points(src, m)
        step = hand_to(self.self_attn, hand_to(self.norm1, x), None, None, *masks)
        x = step = added(m, x, self.take_points(hand_to(self.dropout1, step), m), self.max_norm)
        inner = self.linear1, self.activation, self.dropout, self.linear2
        for layer in (self.norm2, *inner, self.dropout2):
            step = hand_to(layer, step)
        x = added(m, x, self.take_points(step, m), self.max_norm)
        return x if spoilt is None else Spoilt(x, spoilt)

    def extra_repr(self) -> str:
        attention, wide = self.self_attn, self.linear1.target
        sizes = f"{self.manifold}, nhead={attention.num_heads}, feedforward_manifold={wide}"
        return f"{sizes}, {attention._settings()}"


class TransformerEncoder(Layer):
    """A stack of copies of an encoder layer, which share its manifolds.

    So a learnable curvature stays one, where torch's class would copy it. The call is
    `(src, mask=None, src_key_padding_mask=None, is_causal=False)`.

    Args:
        encoder_layer: A `TransformerEncoderLayer`. As in torch, all copies start with its weights.
        num_layers: How many there are.
        norm: A last layer, such as a `LayerNorm`.

    Shape:
        [..., length, *point] to the same.

    Examples:
        >>> m = rietrans.manifold("poincare", 8, learnable=True)
        >>> encoder = rietrans.nn.TransformerEncoder(rietrans.nn.TransformerEncoderLayer(m, 2), 3)
        >>> encoder(m.random(4, 20), is_causal=True).shape
        torch.Size([4, 20, 8])
    """

    def __init__(
        self,
        encoder_layer: TransformerEncoderLayer,
        num_layers: int,
        norm: torch.nn.Module | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(encoder_layer, TransformerEncoderLayer):
            raise TypeError(f"encoder_layer must be rietrans's own kind, got {type(encoder_layer)}")
        held = [child for part in encoder_layer.modules() for child in part.children()]
        shared = {id(m): m for m in held if isinstance(m, Manifold)}
        self.num_layers = as_count("num_layers", num_layers)
        self.layers = torch.nn.ModuleList(
            copy.deepcopy(encoder_layer, dict(shared)) for _ in range(self.num_layers)
        )
        self.norm = norm

    def _ends(self) -> tuple[Manifold | None, Manifold | None]:
        last = self.layers[-1] if self.norm is None else self.norm
        return ends_of(self.layers[0])[0], ends_of(last)[1]

    def forward_points(
        self,
        src: Tensor | Points,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        for layer in self.layers:
            src = hand_to(layer, src, mask, src_key_padding_mask, is_causal)
        return src if self.norm is None else hand_to(self.norm, src)
