"""What makes a geometry fast. A plugin has three levels, and may stop at any of them.

1. The required members of `rietrans.Manifold`. Everything works, slowly.
2. Closed forms in plain PyTorch: `StagedManifold` for the layers made of responses, and an
   `Arithmetic` for normalisation, pooling and residuals.
3. Kernels: generated from a `formula` or a `response`, or written by hand behind an `Operator`.
"""

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.average import Average
from rietrans._geometry.rows import RowArithmetic
from rietrans._geometry.solvers import conjugate_gradients
from rietrans._geometry.staged import StagedManifold
from rietrans.kernels.checks import raise_where
from rietrans.kernels.fields import gather_fields
from rietrans.kernels.formulas.formula import formula
from rietrans.kernels.formulas.responses.response import response
from rietrans.kernels.formulas.tracing import dot, keep, smooth
from rietrans.kernels.moves import Moves
from rietrans.kernels.numerics import arc_ratio, fading
from rietrans.kernels.operator import Operator

__all__ = [
    "Arithmetic",
    "Average",
    "Moves",
    "Operator",
    "RowArithmetic",
    "StagedManifold",
    "arc_ratio",
    "conjugate_gradients",
    "dot",
    "fading",
    "formula",
    "gather_fields",
    "keep",
    "raise_where",
    "response",
    "smooth",
]
