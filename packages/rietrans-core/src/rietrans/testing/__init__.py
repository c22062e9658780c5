"""A conformance kit for the authors of geometries."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans.testing import (
    _behaviour,
    _closed_forms,
    _extremes,
    _formulas,
    _geometry,
    _gradients,
    _networks,
)
from rietrans.testing._remedies import FOUNDATIONS, REMEDIES

__all__ = ["CHECKS", "check_manifold", "parametrize_with_checks", "run"]

_Check = Callable[[Manifold], None]
_OwnPoints = Tensor | Callable[[Any], Tensor] | None
_GROUPS = _geometry, _formulas, _gradients, _behaviour, _closed_forms, _extremes, _networks

CHECKS: tuple[_Check, ...] = tuple(
    sorted(
        (check for group in _GROUPS for check in group.CHECKS),
        key=lambda check: check.__name__ not in FOUNDATIONS,
    )
)
"""Each is named for the property that it tests, and raises if the manifold lacks it."""


def run(check: _Check, manifold: Manifold) -> str | None:
    """Why the manifold fails one check and what to do about it, or None if it passes.

    Args:
        check: One of `CHECKS`.
        manifold: The geometry to check.

    Examples:
        >>> import rietrans.testing
        >>> print(rietrans.testing.run(rietrans.testing.CHECKS[0], rietrans.Euclidean(2)))
        None
    """
    try:
        check(manifold)
    except Exception as error:  # the plugin's own code can raise anything
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        remedy = REMEDIES.get(check.__name__)
        return f"{kind}{str(error) or 'an assertion failed'}" + f"\n    {remedy}" * bool(remedy)
    return None


def _chosen(quick: bool, points: _OwnPoints = None) -> list[_Check]:
    chosen = [check for check in CHECKS if not (quick and check in _networks.SLOW)]
    if points is None:
        return chosen
    return [*chosen, _extremes.on_own_points(points)]


def _report(manifold: Manifold, checks: list[_Check]) -> Iterator[tuple[bool, str]]:
    """Whether a check failed, and its line. Those after a failed foundation share one."""
    cause, folded = None, []
    for check in checks:
        name, why = check.__name__, run(check, manifold)
        if why and cause:
            folded.append(name)
        else:
            yield bool(why), f"{name}: {why}" if why else name
            cause = cause or (name if why and name in FOUNDATIONS else None)
    if folded:
        yield True, f"{len(folded)} more, which may follow from {cause}: {', '.join(folded)}"


def check_manifold(manifold: Manifold, *, quick: bool = False, points: _OwnPoints = None) -> None:
    """Run the checks, and raise one `AssertionError` that names every failure.

    Args:
        manifold: The geometry to check.
        quick: Leaves out the checks of compilation and of the operators, which take the longest.
        points: Points of your own to try as well, such as real data, or a function that gives
            them for a manifold.

    Examples:
        >>> import rietrans.testing
        >>> rietrans.testing.check_manifold(rietrans.Euclidean(2), quick=True)
    """
    if failures := [line for failed, line in _report(manifold, _chosen(quick, points)) if failed]:
        raise AssertionError("\n  ".join([f"{manifold} does not conform:", *failures]))


def _explained(check: _Check) -> _Check:
    """For pytest: a failure has its remedy, or is one line if an earlier one may explain it."""
    import pytest  # only its users have it installed

    @functools.wraps(check)
    def explained(manifold: Manifold) -> None:
        try:
            check(manifold)
            return
        except Exception as error:
            earlier = CHECKS[: CHECKS.index(check) if check in CHECKS else None][: len(FOUNDATIONS)]
            if not (cause := next((c for c in earlier if run(c, manifold)), None)):
                error.add_note(REMEDIES[check.__name__])
                raise
        pytest.fail(f"it may follow from {cause.__name__}, so mend that first", pytrace=False)

    return explained


def parametrize_with_checks(
    manifolds: Iterable[Manifold], *, quick: bool = False, points: _OwnPoints = None
) -> Any:
    """A pytest decorator that passes each `manifold` with each `check` to a test.

    Args:
        manifolds: The geometries to check.
        quick: As for `check_manifold`.
        points: Likewise.

    Examples:
        >>> import rietrans.testing
        >>> @rietrans.testing.parametrize_with_checks([rietrans.Euclidean(2)])
        ... def test_conformance(manifold, check):
        ...     check(manifold)
    """
    import pytest

    checks = [*map(_explained, _chosen(quick, points))]
    cases = [pytest.param(m, c, id=f"{m}-{c.__name__}") for m in manifolds for c in checks]
    return pytest.mark.parametrize(("manifold", "check"), cases)
