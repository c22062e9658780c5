"""Sizes a geometry, knowing only the registry."""

import rietrans

MOST_COORDINATES = 4096


class Unsuitable(ValueError):
    """Nothing is wrong with the geometry, but it can't take this data or have the size needed."""


def sized(geometry: str, coordinates: int) -> rietrans.Manifold:
    """The smallest with that many coordinates, from a name alone.

    Saved models are rebuilt by this search over the sizes n, or n and n / 2. A geometry that takes
    neither is built without sizes, and asked for `with_dim`.
    """
    rietrans.plugins.front_ends(geometry)  # refuses an unknown name
    reasons = []
    tried = [sizes for n in range(1, coordinates + 17) for sizes in ((n,), (n, n // 2))]
    for sizes in (*tried, ()):
        try:
            manifold = rietrans.manifold(geometry, *sizes)
            if not sizes and manifold.dim < coordinates:
                manifold = manifold.with_dim(coordinates)
        except ValueError as error:
            reasons.append(f" ({error})")
            continue
        if manifold.dim >= coordinates:
            return manifold
    raise Unsuitable(
        f"{geometry} can't be built with {coordinates} coordinates from up to two sizes"
        f"{''.join(reasons[:1])}; lower `hidden`, or have its plugin register a front end"
    )
