"""Attention against an explicit softmax and centroid, its masks, and the encoder layer."""

import copy
import math

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import rietrans
from rietrans import nn
from rietrans.testing._suite import step, weights_step, with_biases

quick = pytest.mark.quick_on("hyperboloid", "spd-lem", "spd-bwm", "grassmann-onb", "product")


def drawn(layer):
    for name, parameter in layer.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
        elif name.endswith("log_scale"):
            parameter.data += torch.randn_like(parameter) / 5
    return layer


def bent(m, x):
    """Hyperbolic points, with their distance from the origin bent to 4 / √κ."""
    c, half = m.log0(x), 2 / (-m.curvature) ** 0.5
    length = c.norm(dim=-1, keepdim=True)
    return m.exp0(
        c * torch.where(length < half, 1, half * (1 + (length / half - 1).tanh()) / length)
    )


def chords(m, x, y):
    """The squared chords, from the distance or the textbook's embedding."""
    if hasattr(m, "curvature"):
        root = (-m.curvature) ** 0.5
        return (2 * (root * m.dist(x, y) / 2).sinh() / root) ** 2
    if m.spec.name == "grassmann-onb":
        return (x @ x.mT - y @ y.mT).square().sum((-2, -1)) / 2
    if m.spec.name in ("sphere", "grassmann-pp", "rotation"):
        return (x - y).flatten(-len(m.point_shape)).square().sum(-1) / len(m.point_shape)
    return (m.log0(x) - m.log0(y)).square().sum(-1)


def explicit(layer, x, y, scores=0):
    """One sequence's attention, point by point."""
    head = layer.head_manifold
    q, k, v = layer.q_proj(x), layer.k_proj(y), layer.v_proj(y)
    if hasattr(head, "curvature"):
        q, k, v = (bent(head, points) for points in (q, k, v))
    weights = (scores - layer.log_scale.exp() * chords(head, q[:, None], k[None]) / 2).softmax(1)
    return layer.out_proj(torch.stack([head.centroid(v, 0, row) for row in weights]))


@pytest.mark.parametrize("geometry", [*rietrans.manifolds(), "learnable"], indirect=True)
def test_it_is_a_softmax_and_a_centroid(geometry, dtype, with_gradients, close):
    m, layer = geometry, drawn(nn.MultiheadAttention(geometry, 2))
    c, d = (m.log0(m.random(n)).detach() for n in (4, 5))
    wide, layer = copy.deepcopy(layer).double(), layer.to(dtype)
    got = with_gradients(lambda c, d: m.log0(layer(m.exp0(c), m.exp0(d))), c, d, dtype=dtype)
    wanted = with_gradients(
        lambda c, d: m.log0(explicit(wide, m.exp0(c), m.exp0(d))), c, d, dtype=torch.float64
    )
    for a, b in zip(got, wanted, strict=True):
        close(a, b)


@pytest.mark.parametrize("name", ["poincare", "klein", "hyperboloid"])
@pytest.mark.parametrize(
    ("curvature", "distance"), [(-4.0, 0.5), (-4.0, 3.5), (-1.0, 7), (-1e-4, 2)]
)
def test_at_other_curvatures_and_far_out(name, curvature, distance, path, dtype, close):
    m = rietrans.manifold(name, 8, curvature=curvature)
    layer = drawn(nn.MultiheadAttention(m, 1)).to(dtype)
    c = torch.nn.functional.normalize(torch.randn(8) + torch.randn(9, 8) / 30, dim=-1)
    x = m.exp0(distance * c.to(dtype))  # a cluster, whose chords cancel the most
    wanted = explicit(copy.deepcopy(layer).double(), x.double(), x.double())
    close(m.log0(layer(x)), m.log0(wanted), 1e-3 if dtype == torch.float32 else None)


@pytest.mark.parametrize("name", ["poincare", "hyperboloid", "spd-lem", "grassmann-onb"])
def test_it_stays_finite_at_any_distance(name):
    m = rietrans.manifold(name, *((6, 2) if name.startswith("grassmann") else (4,)))
    model = nn.Sequential(nn.Exp0(m), drawn(nn.MultiheadAttention(m, 2)), nn.Log0(m))
    c = torch.randn(2, 6, m.dim) * torch.logspace(-3, 3, 6).unsqueeze(-1)
    assert all(t.isfinite().all() for t in weights_step(model, c))


def as_scores(mask):
    return mask if mask.is_floating_point() else torch.where(mask, -math.inf, 0.0).double()


@pytest.mark.parametrize("padding", [None, "bool", "float"])
@pytest.mark.parametrize("pairs", [None, "bool", "float", "per head"])
@pytest.mark.parametrize("causal", [False, True])
def test_masks_mean_what_they_mean_in_torch(padding, pairs, causal, close):
    m = rietrans.manifold("hyperboloid", 4)
    layer = drawn(nn.MultiheadAttention(m, 2)).double()
    x, y = m.random(3, 4, dtype=torch.float64), m.random(3, 5, dtype=torch.float64)

    def draw(kind, *shape):
        hidden = torch.rand(shape) < 0.3
        hidden[..., 0] = False
        return as_scores(hidden) + torch.randn(shape) if kind == "float" else hidden

    masks, scores = {}, torch.zeros(3, 4, 5, 2, dtype=torch.float64)
    if padding:
        masks["key_padding_mask"] = draw(padding, 3, 5)
        scores += as_scores(masks["key_padding_mask"])[:, None, :, None]
    if pairs:
        masks["attn_mask"] = draw(pairs, *[6] * (pairs == "per head"), 4, 5)
        scores += as_scores(masks["attn_mask"]).expand(6, 4, 5).reshape(3, 2, 4, 5).movedim(1, -1)
    if causal:
        scores += as_scores(
            torch.ones(4, 5, 1, dtype=torch.bool)
            & (torch.arange(5) > torch.arange(4)[:, None])[..., None]
        )
    wanted = torch.stack([explicit(layer, *sample) for sample in zip(x, y, scores, strict=True)])
    close(layer(x, y, is_causal=causal, **masks), wanted)


def test_on_euclidean_space_it_can_be_torchs_own(close):
    """With keys of one length, the chord is the inner product but for a constant."""
    m, theirs = (
        rietrans.Euclidean(6),
        torch.nn.MultiheadAttention(6, 1, bias=False, batch_first=True),
    )
    ours = nn.MultiheadAttention(m, 1)
    ours.log_scale.data.fill_(-math.log(6) / 2)
    weights = [layer.weight[:, 0] for layer in (ours.q_proj, ours.k_proj, ours.v_proj)]
    theirs.in_proj_weight.data = torch.cat(weights)
    theirs.out_proj.weight.data = ours.out_proj.weight[:, 0].detach()
    x = 3 * torch.nn.functional.normalize(torch.randn(2, 5, 6), dim=-1)
    masks = {
        "key_padding_mask": torch.arange(5) >= torch.tensor([[3], [5]]),
        "attn_mask": torch.ones(5, 5, dtype=torch.bool).triu(2),
    }
    close(ours(x, **masks), theirs(x, x, x, **masks)[0])


@quick
@pytest.mark.parametrize("filling", [math.nan, 0.0, 7.0])
@pytest.mark.parametrize("kind", [nn.MultiheadAttention, nn.TransformerEncoderLayer])
def test_padding_changes_nothing_even_if_it_is_invalid(geometry, kind, filling, close):
    m, layer, x = geometry, drawn(kind(geometry, 2)).eval(), geometry.random(2, 5).detach()
    keyword = "key_padding_mask" if kind is nn.MultiheadAttention else "src_key_padding_mask"
    padded = x.clone()
    padded[:, 3:] = filling

    def run(x, **masks):
        out = layer(x, **masks)
        assert out.isfinite().all()
        c = m.log0(out[:, :3])
        return c, torch.cat([g.flatten() for g in torch.autograd.grad(c.sum(), layer.parameters())])

    got = run(padded, **{keyword: (torch.arange(5) >= 3).expand(2, 5)})
    for a, b in zip(got, run(x[:, :3]), strict=True):
        close(a, b)


PADDED = torch.arange(5) >= torch.tensor([[3], [5]])
HIDDEN = PADDED[:, None].expand(2, 5, 5).repeat_interleave(2, 0)  # for each of two heads
HIDING = {
    "causal": (None, None, True),
    "a causal mask": (torch.ones(5, 5, dtype=torch.bool).triu(1), None, False),
    "columns": (HIDDEN, None, False),
    "rows and columns": (HIDDEN | HIDDEN.mT, None, False),
    "all but the diagonal": ((HIDDEN | HIDDEN.mT) & ~torch.eye(5, dtype=torch.bool), None, False),
    "the least float": (HIDDEN * torch.finfo().min, None, False),
    "scores of -1e4": (None, PADDED * -1e4, False),
}


@quick
@pytest.mark.parametrize("filling", [0.0, math.nan])
@pytest.mark.parametrize("hiding", HIDING)
@pytest.mark.parametrize("stacked", [False, True], ids=["attention", "encoder"])
def test_every_way_of_hiding_gives_the_gradients_of_valid_padding(
    geometry, stacked, hiding, filling, close
):
    m, (pairs, padding, causal), x = geometry, HIDING[hiding], geometry.random(2, 5).detach()
    layer = nn.TransformerEncoderLayer(m, 2, 4, 0.0)
    layer = with_biases(nn.TransformerEncoder(layer, 2) if stacked else layer.self_attn, 0.1)

    def run(x):
        masks = (pairs, padding) if stacked else (None, None, padding, pairs)
        out = layer(x := x.requires_grad_(), *masks, causal)
        c = m.log0(out[~PADDED])
        d_x, *grads = torch.autograd.grad(c.sin().sum(), [x, *layer.parameters()])
        assert d_x.isfinite().all()
        assert filling != 0 or out.isfinite().all()  # or a classifier's gradient would be NaN
        return c, torch.cat([grad.flatten() for grad in grads])

    padded = x.clone()
    padded[PADDED] = filling
    for got, wanted in zip(run(padded), run(x), strict=True):
        close(got, wanted)


def test_zero_padding_of_the_queries_alone_and_of_separate_tensors(close):
    m = rietrans.manifold("hyperboloid", 4)
    layer, x, y = nn.MultiheadAttention(m, 2), *m.random(2, 2, 5)
    padded = x * ~PADDED[..., None]
    for keys, valid in ((y, y), (padded.clone(), x)):
        out, *grads = step(layer, padded, keys, key_padding_mask=PADDED)
        assert all(t.isfinite().all() for t in (out, *grads))
        close(out[~PADDED], layer(x, valid, key_padding_mask=PADDED)[~PADDED])


@pytest.mark.parametrize("kind", [nn.MultiheadAttention, nn.TransformerEncoderLayer])
def test_a_causal_layer_takes_no_nan_for_padding_and_no_zero_that_is_seen(kind):
    m = rietrans.manifold("hyperboloid", 2)
    x = m.random(3, 4)
    x[0, 3], x[1], x[2, 1] = math.nan, math.nan, 0
    lost = nn.Log0(m)(kind(m, 2)(x, is_causal=True)).isnan().all(-1)
    assert lost.tolist() == [[0, 0, 0, 1], [1, 1, 1, 1], [0, 0, 1, 1]]


@quick
@pytest.mark.parametrize(
    "masks",
    [{"is_causal": True}, {"attn_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}],
    ids=["causal", "mask"],
)
def test_an_invalid_point_spoils_just_the_queries_that_see_it(geometry, masks):
    layer, x = drawn(nn.MultiheadAttention(geometry, 2)), geometry.random(2, 5).detach()
    wanted, y = layer(x, **masks), x.clone()
    y[1, 3] = math.nan
    for got in (layer(y, **masks), layer(x, x, y, **masks)):
        assert got[1, 3:].isnan().all()
        assert torch.equal(got[0], wanted[0])
        assert torch.equal(got[1, :3], wanted[1, :3])
    assert layer(x, y)[1].isnan().all()
    with rietrans.validate(), pytest.raises(ValueError, match=r"index \[1, 3\]"):
        layer(x, y, **masks)


@pytest.mark.parametrize("length", [1, 3, 40])
@pytest.mark.parametrize("causal", [False, True])
def test_an_invalid_query_or_key_never_passes(length, causal):
    m = rietrans.manifold("poincare", 4)
    layer, x = nn.MultiheadAttention(m, 2), m.random(length)
    y = x.clone()
    y[0] = 7
    assert layer(y, x, is_causal=causal).isnan().all(-1).tolist() == [True] + [False] * (length - 1)
    assert layer(x, y, x, is_causal=causal).isnan().all()


@pytest.mark.parametrize("kind", [nn.MultiheadAttention, nn.TransformerEncoderLayer])
def test_validate_lets_padding_pass_and_nothing_else(kind):
    m = rietrans.manifold("hyperboloid", 4)
    layer, x, mask = kind(m, 2), m.random(1, 3), torch.tensor([[False, False, True]])
    keyword = "key_padding_mask" if kind is nn.MultiheadAttention else "src_key_padding_mask"
    x[0, 2] = 0
    with rietrans.validate():
        m.check(layer(x, **{keyword: mask}).detach())
        with pytest.raises(ValueError, match=r"index \[0, 2\] is off the hyperboloid"):
            layer(x, **{keyword: ~mask})


@pytest.mark.parametrize("dropout", [0.0, 1.0])
def test_an_empty_average_is_the_origin(geometry, dropout, close):
    m, layer = geometry, drawn(nn.MultiheadAttention(geometry, 2, dropout))
    mask = torch.tensor([[True] * 3, [False] * 3])
    out, grads = weights_step(layer, m.random(2, 3), key_padding_mask=None if dropout else mask)
    origins = layer.head_manifold.origin().expand(3, 2, *layer.head_manifold.point_shape)
    close(m.log0(out[0]), m.log0(layer.out_proj(origins)))
    assert grads.isfinite().all()


@pytest.mark.parametrize(
    "masks",
    [{}, {"is_causal": True}, {"key_padding_mask": torch.rand(1, 600) < 0.5}],
    ids=["none", "causal", "padding"],
)
def test_nothing_that_is_kept_grows_with_the_square_of_the_length(masks):
    m, sizes = rietrans.manifold("poincare", 8), []
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.untyped_storage().nbytes()) or t, lambda t: t
    )
    with hooks, sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        nn.MultiheadAttention(m, 2)(m.random(1, 600), **masks)
    assert 0 < max(sizes) < 600 * 600


@quick
def test_the_encoder_layer_is_its_parts(geometry, close):
    m, layer = (
        geometry,
        drawn(nn.TransformerEncoderLayer(geometry, 2, 7, max_norm=None)).double().eval(),
    )
    x, wide = m.random(2, 4, dtype=torch.float64), layer.linear1.target
    y = m.add(x, layer.self_attn(layer.norm1(x), is_causal=True))
    hidden = wide.exp0(wide.log0(layer.linear1(layer.norm2(y))).relu())
    close(m.log0(layer(x, is_causal=True)), m.log0(m.add(y, layer.linear2(hidden))))
    close(layer(x[0]), layer(x[None])[0, 0])
    assert layer(x[:0]).shape == x[:0].shape


@pytest.mark.parametrize("geometry", ["klein", "spd-lem"], indirect=True)
def test_torchs_encoder_stacks_it(geometry, close):
    layer, x = nn.TransformerEncoderLayer(geometry, 2).eval(), geometry.random(2, 4)
    stack = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    masks = torch.ones(4, 4, dtype=torch.bool).triu(1), torch.arange(4) > torch.tensor([[1], [3]])
    close(stack(x, *masks), layer(layer(x, *masks), *masks))


def test_our_encoder_is_torchs_and_has_its_checkpoints(close):
    m = rietrans.manifold("klein", 4)
    layer, x = nn.TransformerEncoderLayer(m, 2, dropout=0.0), m.random(2, 5)
    theirs = torch.nn.TransformerEncoder(layer, 2, nn.LayerNorm(m), enable_nested_tensor=False)
    ours = nn.TransformerEncoder(layer, 2, nn.LayerNorm(m))
    ours.load_state_dict(with_biases(theirs, 0.1).state_dict())
    close(ours(x, src_key_padding_mask=PADDED), theirs(x, src_key_padding_mask=PADDED))
    assert len(list(ours.parameters())) == len(list(theirs.parameters()))


@pytest.mark.parametrize("in_product", [False, True])
def test_a_stack_has_one_learnable_curvature_and_a_copy_has_its_own(in_product):
    m = ball = rietrans.manifold("poincare", 4, learnable=True)
    m = rietrans.Product(ball, rietrans.Euclidean(2)) if in_product else m
    layer, tokens = nn.TransformerEncoderLayer(m, 2, dropout=0.0), torch.randint(9, (8, 5))
    with pytest.raises(ValueError, match=r"use rietrans\.nn\.TransformerEncoder"):
        torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)(m.random(2, 5))
    model = torch.nn.Sequential(nn.Embedding(9, m), nn.TransformerEncoder(layer, 3), nn.MLR(m, 9))
    twin, optimiser = copy.deepcopy(model), torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(30):
        optimiser.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(tokens).mT, tokens)).backward()
        optimiser.step()
    assert loss < 0.5

    def curvatures(model):
        parameters = model.named_parameters()
        return [p.item() for name, p in parameters if name.endswith("log_scale") and len(p) == 1]

    assert curvatures(model) == [ball.log_scale.item()] != curvatures(twin) == [0]


def test_coordinates_pass_through_where_no_point_could(close):
    m = rietrans.manifold("klein", 4)
    layers = [nn.TransformerEncoderLayer(m, 2, dropout=0.0) for _ in range(2)]
    model = nn.Sequential(nn.Exp0(m, None), *layers, nn.Log0(m))
    c = 12 * torch.nn.functional.normalize(torch.randn(2, 3, 4), dim=-1)
    close(model(c), torch.nn.Sequential(*copy.deepcopy(model).double())(c.double()))


def test_a_hook_on_an_inner_layer_sees_points(close):
    m, seen = rietrans.manifold("hyperboloid", 4), []
    layer, x = nn.TransformerEncoderLayer(m, 2).eval(), m.random(2, 3)
    wanted = layer(x)
    for part in layer.modules():
        if isinstance(part, nn.Layer):
            part.register_forward_hook(lambda _, args, out: seen.extend([args[0], out]))
    close(layer(x), wanted)
    assert {type(x) for x in seen} == {torch.Tensor}


def test_other_manifolds_for_the_heads_and_the_middle():
    m, head, wide = (
        rietrans.manifold("spd-aim", 3),
        rietrans.manifold("sphere", 2),
        rietrans.Euclidean(9),
    )
    layer = nn.TransformerEncoderLayer(m, 4, head_manifold=head, feedforward_manifold=wide)
    assert layer.self_attn.q_proj.weight.shape == (8, 1, 6)
    assert layer.linear1.weight.shape == (9, 1, 6)
    m.check(layer(m.random(2, 3)).detach())


def test_layer_norm_is_torchs_on_the_coordinates(geometry, close):
    m, layer, x = geometry, drawn(nn.LayerNorm(geometry, max_norm=None)), geometry.random(2, 5)
    wanted = torch.nn.functional.layer_norm(m.log0(x), [m.dim], layer.weight, layer.bias)
    close(layer(x), m.exp0(wanted))
    limited = nn.LayerNorm(m)
    limited.weight.data *= 3
    assert nn.Sequential(limited, nn.Log0(m))(x).norm(dim=-1).max() < 0.96 * m.radius


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f, x: f(x[0, 0]), ValueError, r"shape \[..., length, 4\], got \[4\]"),
        (lambda f, x: f(x, x[:1]), ValueError, "the same batch axes"),
        (lambda f, x: f(x, x, x[:, :2]), ValueError, "the same length"),
        (lambda f, x: f(x, x.double()), TypeError, "float64"),
        (lambda f, x: f(x, key_padding_mask=torch.ones(2, 3).long()), TypeError, "True hides"),
        (lambda f, x: f(x, key_padding_mask=torch.ones(3, 2)), ValueError, r"shape \[2, 3\]"),
        (lambda f, x: f(x, attn_mask=torch.ones(2, 3, 3)), ValueError, r"\[3, 3\] or \[4, 3, 3\]"),
        (lambda f, x: nn.MultiheadAttention(4, 2), TypeError, "must be a Manifold"),
        (lambda f, x: nn.MultiheadAttention(f.manifold, 0), ValueError, "num_heads"),
        (lambda f, x: nn.MultiheadAttention(f.manifold, 1, 2), ValueError, "dropout is a probab"),
    ],
)
def test_mistakes_are_named(call, error, message):
    m = rietrans.manifold("poincare", 4)
    with pytest.raises(error, match=message):
        call(nn.MultiheadAttention(m, 2), m.random(2, 3))


# Graphs


@pytest.mark.parametrize("geometry", [*rietrans.manifolds(), "learnable"], indirect=True)
def test_graph_attention_is_masked_by_the_edges(geometry, close):
    m, layer = geometry, drawn(nn.GraphAttention(geometry, geometry, 2)).double()
    x = m.random(2, 6, dtype=torch.float64)
    edges = torch.tensor([[0, 1, 2, 4, 2, 3], [1, 0, 1, 1, 2, 2]])  # a loop, and 5 is isolated
    scores = torch.full((6, 6), -math.inf, dtype=torch.float64).fill_diagonal_(0)
    scores[edges[1], edges[0]] = 0
    wanted = torch.stack([explicit(layer, sample, sample, scores[..., None]) for sample in x])
    close(m.log0(layer(x, edges)), m.log0(wanted))
