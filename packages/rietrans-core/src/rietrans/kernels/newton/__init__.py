"""Newton's steps to the Fréchet mean, where the curvature is constant.

search    the iteration, as an `Operator` of a geometry's `Moves`
solving   that which solves the system of its gradient

Their kernels lie beside them. On a GPU, the device decides when to stop.
"""
