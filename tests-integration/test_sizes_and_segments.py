"""`with_dim`, and means over segments, on every geometry."""

import pytest
import torch
from specimens import ONE_OF_EACH

import rietrans
from rietrans.extend import Average


@pytest.mark.parametrize("dim", [1, 6, 7, 100])
def test_with_dim_is_the_smallest_that_has_enough(geometry, dim):
    found = geometry.with_dim(dim)
    assert type(found) is type(geometry)
    assert found.dim >= dim
    assert list(map(id, found.parameters())) == list(map(id, geometry.parameters()))
    assert geometry.with_dim(geometry.dim).spec == geometry.spec
    name, (first, *rest), options = found.spec
    if name != "product":
        assert (tuple(rest), options) == (geometry.spec.sizes[1:], geometry.spec.options)
        least = 2 if name.startswith(("corr", "rotation")) else 1 + sum(rest)
        assert first == least or rietrans.manifold(name, first - 1, *rest).dim < dim


def test_a_product_splits_the_coordinates_in_proportion():
    m = rietrans.Product(rietrans.manifold("poincare", 2), rietrans.manifold("sphere", 6))
    assert [factor.dim for factor in m.with_dim(30).factors] == [8, 22]


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_means_of_segments_equal_separate_means(geometry, with_gradients, close):
    m, segments = geometry.double(), torch.tensor([3, 0, 3, 1, 3, 0])
    a, c = m.arithmetic(m, torch.float64), torch.randn(6, 2, m.dim, dtype=torch.float64) / 6

    def together(c, weights):
        weights = weights / weights.new_zeros(4, 2).index_add(0, segments, weights)[segments]
        return a.log0(a.mean(a.exp0(c), Average(weights, segments, 4)))

    def apart(c, weights):
        rows = [segments == i for i in (0, 1, 3)]
        means = [m.log0(m.mean(m.exp0(c[own]), weights=weights[own])) for own in rows]
        return torch.stack([*means[:2], 0 * means[0], means[2]])

    weights = torch.rand(6, 2, dtype=torch.float64) + 0.1
    results = with_gradients(together, c, weights), with_gradients(apart, c, weights)
    for got, wanted in zip(*results, strict=True):
        close(got, wanted)
    close(torch.vmap(together, (0, None))(torch.stack([-c, c]), weights)[1], results[1][0])
    close(*(torch.func.jvp(f, (c, weights), (c, weights**2))[1] for f in (together, apart)))
