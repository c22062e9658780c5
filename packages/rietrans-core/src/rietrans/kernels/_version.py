"""What tells an operator from its earlier selves.

`torch.compile` keeps a traced gradient on disk, under a key made of the forward graph. So each call
in that graph carries this text.
"""

import functools
import hashlib
import inspect
import marshal
from importlib import metadata
from typing import Any


@functools.cache
def _releases() -> bytes:
    """Those of core and of all plugins, since a gradient may call on any of them."""
    found = (entry.dist for entry in metadata.entry_points(group="rietrans"))
    return str(sorted({(dist.name, dist.version) for dist in found if dist})).encode()


def version_of(*functions: Any) -> str:
    """The functions' own code counts too, for an author who has not yet raised the version."""
    codes = [getattr(inspect.unwrap(f), "__code__", None) for f in functions]
    # Later formats of marshal depend on how often each object is referred to.
    return hashlib.sha256(_releases() + marshal.dumps(codes, 2)).hexdigest()[:8]
