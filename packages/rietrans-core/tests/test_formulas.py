"""What a `formula` accepts, and what its kernels give at the ends of their range."""

import math
import subprocess
import sys

import pytest
import torch

import rietrans
from rietrans.extend import dot, formula

ENDS = [0, 1e-300, 1e-17, 1e-8, 0.3, 1, 1.5, 30, 700, 1e4, 1e6, 1e300, math.inf]
FUNCTIONS = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "tanh",
    "sin",
    "cos",
    "sqrt",
    "sinh",
    "cosh",
    "acos",
    "asin",
    "atan",
    "atan2",
]


@formula("test_reflect", "n, n")
def reflect(x, normal):
    return x - 2 * dot(x, normal) / dot(normal, normal) * normal


@formula("test_weighted", "n, 1", summed=True)
def weighted(x, weights):
    return weights * x.tanh()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_elementary_function_is_torchs_to_the_last_digits(name):
    x = torch.tensor([*ENDS, math.nan], dtype=torch.float64)
    x = torch.cat([x, -x, torch.randn(999).double() * torch.logspace(-3, 2, 999)])
    if name == "atan2":
        x = x[x.isfinite() & (x != 0)]
        given = x[:60, None, None], x[:60, None]
        got = formula("test_atan2", "1, 1")(lambda y, x: y.atan2(x))(*given)
    else:
        given = [x[(x.abs() != 1e300) | (name not in ("sin", "cos")), None]]
        got = formula(f"test_{name}", "1")(lambda x: getattr(x, name)())(*given)
    torch.testing.assert_close(
        got, getattr(torch, name)(*given), rtol=1e-15, atol=1e-307, equal_nan=True
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if dot(x, x) > 1 else -x, "can't branch on values.*torch.where"),
        (lambda x: x.erf(), "can't use erf; it has .* sqrt"),
        (lambda x: torch.linalg.vector_norm(x, dim=-1), "can't use linalg_vector_norm"),
        (lambda x: x * math.sqrt(dot(x, x)), "not Python's numbers"),
        (lambda x: x.sum(0), "needs dim=-1, keepdim=True"),
        (lambda x: x[..., 0], "by a slice"),
        (lambda x: x[..., -1:], "count from its start, up to 16"),
        (lambda x: x / x.shape[-1], "pass a size as a float"),
        (lambda x: (x, x), "join several"),
        (lambda x: x**0.3, "use exp and log"),
        (lambda x: x * torch.ones(3), "can't hold a Tensor; pass it as an argument"),
        (lambda x: x + torch.cat([dot(x, x), x], -1), r"lengths n and n\+1 don't match"),
        (lambda x: torch.cat([x, x], -1), "only the last part"),
        (lambda x: x.to(torch.float32), "computes in float64"),
        (lambda x: weighted(x, dot(x, x)), "can't be a part"),
    ],
)
def test_what_it_cannot_trace_is_named(function, message):
    with pytest.raises(TypeError, match=f"the formula test_refused: .*{message}"):
        formula("test_refused", "n")(function)(torch.ones(3))


def test_wrong_arguments_are_named():
    x = torch.ones(4, 3)
    with pytest.raises(ValueError, match=r"lengths n, n, but got the shapes \[4, 3\], \[2\]"):
        reflect(x, torch.ones(2))
    with pytest.raises(TypeError, match=r"float32 or float64 on one device, got .*int64"):
        reflect(x, x.long())
    with pytest.raises(TypeError, match=r"on one device, got .*meta"):
        reflect(x, x.to("meta"))
    with pytest.raises(TypeError, match="takes 2 arguments, got 1"):
        reflect(x)
    with pytest.raises(ValueError, match="needs a batch of rows"):
        weighted(x[0], x[0, :1])
    with pytest.raises(ValueError, match="needs lengths such as"):
        formula("test_lengths", "n-1")
    with pytest.raises(TypeError, match="amax has no gradient"):
        formula("test_amax", "n")(lambda x: x.amax(-1, True))(x.requires_grad_()).sum().backward()


@pytest.mark.parametrize("batch", [(), (0,), (3, 0), (0, 3), (2, 3, 4)])
def test_any_batch_and_any_strides(batch, with_gradients, close):
    x, normal = torch.randn(10, *batch).movedim(0, -1)[..., ::2], torch.randn(5)
    for function, other in ((reflect, normal), (weighted, normal[:1]))[: 1 + bool(batch)]:
        with rietrans.backend("reference"):
            wanted = with_gradients(function, x, other)
        torch.testing.assert_close(function(x, other), wanted[0])
        torch.testing.assert_close(with_gradients(function, x, other), wanted)


def test_the_call_chooses_the_dtype(path):
    x = torch.ones(2, 3)
    assert reflect(x, x.double()).dtype == weighted(x, x[:, :1], dtype=x.dtype).dtype == x.dtype
    assert reflect(x, x, dtype=torch.float64).dtype == weighted(x, x[:, :1]).dtype == torch.float64


def test_a_float_is_a_tensor_on_every_path(path):
    scaled = formula("test_float", "n")(lambda x, n: x / n.sqrt())
    assert scaled(torch.ones(1), 4).item() == 0.5


def test_a_row_does_not_depend_on_its_neighbours_nor_a_sum_on_the_threads(with_gradients):
    x, normal = torch.randn(30000, 3, 19), torch.randn(3, 19)
    results = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append([*with_gradients(reflect, x, normal), weighted(x, normal[:, :1])])
    assert all(map(torch.equal, *results))
    x[5] = math.nan
    assert torch.equal(reflect(x[4:9], normal)[2:], results[0][0][6:9])


def test_a_gradient_by_hand_takes_the_place_of_the_generated_one(path):
    halved = formula("test_by_hand", "n", gradient=lambda needs, grad, x, most: [grad / 2])
    x = torch.full((2,), 3.0, requires_grad=True)
    out = halved(lambda x, most: x.clamp_max(most))(x, 1.0)
    assert (out.tolist(), torch.autograd.grad(out.sum(), x)[0].tolist()) == ([1, 1], [0.5, 0.5])


SCRIPT = """
import torch, rietrans
from rietrans.kernels.cpu import listener
listener.Listener.compiling = lambda *_: print("compiling")
@rietrans.extend.formula("my_gain", "n")
def gain(x):
    return {} * x
print(gain(torch.ones(1)).item())
"""


@pytest.mark.thorough
def test_a_kernel_is_kept_with_its_listing_until_the_formula_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    said = [
        subprocess.check_output([sys.executable, "-c", SCRIPT.format(gain)], text=True).split()
        for gain in (2, 2, 3)
    ]
    assert said == [["compiling", "2.0"], ["2.0"], ["compiling", "3.0"]]
    listings = [file.read_text() for file in tmp_path.glob("*/my_gain_*.txt")]
    assert sorted("number 2.0" in text for text in listings) == [False, True]


def test_two_plugins_cannot_give_their_moves_one_name():
    def moves(module):
        def step(p, x):
            return p + x

        step.__module__ = module
        return rietrans.extend.Moves("test_taken", "n, n", shift=step, offset=step, embed=abs)

    moves("first"), moves("first")  # as when a notebook's cell runs again
    with pytest.raises(ValueError, match="named test_taken_shift already"):
        moves("second")
