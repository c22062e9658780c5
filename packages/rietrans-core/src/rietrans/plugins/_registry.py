"""Loads the plugins and finds geometries by name."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any, NamedTuple, get_args

import pluggy

from rietrans._geometry.identity import Catalogue
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.product import Product
from rietrans.plugins._hooks import Command, FrontEnd, Hooks, Kind, PluginError

# Only for the message about a name that is known to exist but is not installed.
_PUBLISHED: dict[str, dict[str, tuple[str, ...]]] = {
    "geometry": {
        "rietrans-hyperbolic": ("poincare", "klein", "hyperboloid"),
        "rietrans-spd": ("spd-lem", "spd-aim", "spd-pem", "spd-lcm", "spd-bwm"),
        "rietrans-grassmann": ("grassmann-onb", "grassmann-pp"),
        "rietrans-sphere": ("sphere",),
        "rietrans-correlation": ("corr-ecm", "corr-olm"),
        "rietrans-rotation": ("rotation",),
    },
    "command": {
        "rietrans-lab": ("train", "predict"),
        "rietrans-hierarchy": ("embed",),
        "rietrans-paper": ("reproduce",),
    },
}


class Offer(NamedTuple):
    package: str
    root: str
    """The top-level module of the plugin that offers it."""
    item: Any


def _root(module: str) -> str:
    return module.partition(".")[0]


def _is_subclass(item: Any, base: type) -> bool:
    return isinstance(item, type) and issubclass(item, base)


def _is_front_end(item: Any) -> bool:
    return _is_subclass(item, FrontEnd) and getattr(item, "takes", None) in get_args(Kind)


_EXPECTED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "manifolds": ("a subclass of Manifold", lambda item: _is_subclass(item, Manifold)),
    "front_ends": (
        f"a list of subclasses of FrontEnd, each with `takes` set to one of {get_args(Kind)}",
        lambda item: isinstance(item, list) and all(map(_is_front_end, item)),
    ),
    "commands": ("a Command", lambda item: isinstance(item, Command)),
}


class Registry:
    """What the plugins offer. A plugin that fails is recorded, and the others still load."""

    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.manifolds: dict[str, list[Offer]] = {}
        self.front_ends: dict[tuple[str, Kind], list[Offer]] = {}
        self.particular: set[str] = set()
        """The geometries with a list of front ends, be it empty."""
        self.commands: dict[str, list[Offer]] = {}
        self.failures: list[str] = []
        for entry in entry_points:
            package = entry.dist.name if entry.dist else entry.name
            try:
                self._add(package, _root(entry.module), entry.load())
            except (Exception, SystemExit) as error:  # a plugin's import can do anything
                self.failures.append(
                    f"the plugin {package} failed to load ({type(error).__name__}: {error}); "
                    "reinstall or uninstall it"
                )

    def _add(self, package: str, root: str, plugin: object) -> None:
        manager = pluggy.PluginManager("rietrans")  # one each, so that a failure has one owner
        manager.add_hookspecs(Hooks)
        manager.register(plugin, name=package)
        manager.check_pending()
        offered = [
            (table, name, item)
            for table in _EXPECTED
            for result in getattr(manager.hook, f"rietrans_{table}")()
            for name, item in result.items()
        ]
        for table, name, item in offered:
            wanted, fits = _EXPECTED[table]
            if not (isinstance(name, str) and fits(item)):
                raise TypeError(f"rietrans_{table} must map the name {name!r} to {wanted}")
        self.particular.update(name for table, name, _ in offered if table == "front_ends")
        for table, name, item in offered:
            items = (
                [((name, i.takes), i) for i in item] if table == "front_ends" else [(name, item)]
            )
            for key, one in items:
                getattr(self, table).setdefault(key, []).append(Offer(package, root, one))

    def problems(self) -> list[str]:
        """A message for each plugin that failed and each name that is claimed twice."""
        claims = [claim for table in _EXPECTED for claim in getattr(self, table).items()]
        return self.failures + [_clash(*claim) for claim in claims if len(claim[1]) > 1]

    def manifold_class(self, name: str) -> type[Manifold]:
        found: type[Manifold] = self._find("geometry", name, self.manifolds)
        return found

    def front_ends_of(self, geometry: str, package: str | None) -> dict[Kind, type[FrontEnd]]:
        self.manifold_class(geometry)
        found = {}
        for (name, kind), offers in self.front_ends.items():
            wanted = [o for o in offers if package in (None, _root(o.item.__module__))]
            if name == geometry and wanted:
                if len(wanted) > 1:
                    raise PluginError(_clash((name, kind), wanted))
                found[kind] = wanted[0].item
        return found

    def command(self, name: str) -> Command:
        found: Command = self._find("command", name, self.commands)
        return found

    def _find(self, noun: str, name: str, table: dict[str, list[Offer]]) -> Any:
        if len(offers := table.get(name, [])) > 1:
            raise PluginError(_clash(name, offers))
        if offers:
            return offers[0].item
        package = next((key for key, names in _PUBLISHED[noun].items() if name in names), None)
        typed = str(name).lower()
        near = sorted(known for known in table if typed in known)
        if package:
            advice = f"It comes with the package {package}; install that"
        elif near := near or difflib.get_close_matches(typed, table):
            advice = f"Did you mean {' or '.join(map(repr, near))}?"
        else:
            advice = f"Installed: {', '.join(sorted(table))}"
        notes = [f"\nNote: {failure}" for failure in self.failures]
        raise ValueError("".join([f"unknown {noun} {name!r}. {advice}", *notes]))


def _clash(name: str | tuple[str, Kind], offers: list[Offer]) -> str:
    packages = " and ".join(sorted(offer.package for offer in offers))
    if not isinstance(name, str):
        return f"{name[0]} has front ends for {name[1]} from {packages}; uninstall one of them"
    return f"the name {name!r} is claimed by {packages}; uninstall or rename one of them"


@functools.cache
def registry() -> Registry:
    return Registry(metadata.entry_points(group="rietrans"))


def names_of(cls: type[Manifold]) -> list[str]:
    """A class's registered names, and last its import path. Its own package's name comes first."""
    claims = sorted(
        (offer.root != _root(cls.__module__), name)
        for name, offers in registry().manifolds.items()
        for offer in offers
        if offer.item is cls
    )
    return [*(name for _, name in claims), f"{cls.__module__}.{cls.__qualname__}"]


def reserved_by(name: str) -> str | None:
    """The package of RieTrans that has a geometry of this name, or is `rietrans-NAME` itself."""
    packages: dict[str, tuple[str, ...]] = dict.fromkeys(_PUBLISHED["command"], ())
    packages |= {"rietrans-core": ("product",), **_PUBLISHED["geometry"]}
    owners = (key for key, names in packages.items() if name in names or key == f"rietrans-{name}")
    return next(owners, None)


def usage(cls: type[Manifold]) -> str:
    """A geometry's sizes and options, such as `n, curvature=-1.0`."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    return ", ".join(
        p.name + ("" if p.default is p.empty else f"={p.default!r}") for p in parameters
    )


def manifolds() -> list[str]:
    """The names of the installed geometries.

    Examples:
        >>> "euclidean" in rietrans.manifolds()
        True
    """
    return sorted(registry().manifolds)


def manifold(name: str, *sizes: Any, **options: Any) -> Manifold:
    """Build a geometry by name.

    Args:
        name: One of `manifolds()`.
        sizes: The geometry's sizes, which `rietrans list` shows.
        options: Its options.

    Examples:
        >>> rietrans.manifold("poincare", 16, curvature=-0.5)
        PoincareBall(16, curvature=-0.5, learnable=False)
    """
    # A product needs manifolds for its sizes, so it is not listed among the geometries.
    cls = Product if name == "product" else registry().manifold_class(name)
    try:
        inspect.signature(cls.__init__).bind(None, *sizes, **options)
    except TypeError as error:
        raise ValueError(f"{name} takes ({usage(cls)}): {error}") from None
    return cls(*sizes, **options)


def front_ends(geometry: str, *, package: str | None = None) -> dict[Kind, type[FrontEnd]]:
    """The front ends registered for a geometry, by the kind of data that they take.

    Args:
        geometry: The geometry's name.
        package: Keeps only those defined in this top-level package, such as `rietrans_spd`.

    Examples:
        >>> sorted(rietrans.plugins.front_ends("spd-lem"))
        ['covariances', 'signals']
    """
    return registry().front_ends_of(geometry, package)


def suits(geometry: str, kind: Kind) -> bool:
    """Whether a geometry is meant for a kind of data, so that `--geometry all` takes it.

    It is if it has a front end for that kind, or if no plugin lists front ends for it. An empty
    list says that it suits none.

    Args:
        geometry: The geometry's name.
        kind: "vectors", "signals" or "covariances".

    Examples:
        >>> [rietrans.plugins.suits(name, "vectors") for name in ("euclidean", "spd-lem")]
        [True, False]
    """
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {get_args(Kind)}, got {kind!r}")
    return kind in front_ends(geometry) or geometry not in registry().particular


Catalogue.names_of, Catalogue.build = names_of, manifold
