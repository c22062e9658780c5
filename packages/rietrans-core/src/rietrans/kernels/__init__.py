"""The numerical toolbox of RieTrans's own geometries. Nothing here knows a `Manifold`.

It is internal to RieTrans's packages, which are released together and pin each other's version.

    spectrum    functions of symmetric matrices, from the scalar ones in `functions`
    vectors     operators on the lengths of coordinates and weights
    processes   sums over the processes of `torch.distributed`
    formulas    all kernels of a function on rows, from that function
    operator    `Operator`, which joins a computation and its kernels to torch
    cpu, gpu    building blocks for numba and for Triton, which load when a kernel first runs
    reference   core's own kernels in plain PyTorch
    scalars     scalar functions that hand-written kernels share between both
    fields      receptive fields as tables of indices
    numerics    small pieces that keep values and gradients finite
    checks      errors and NaN for bad arguments and points
"""
