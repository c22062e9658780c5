"""What the headings of a table say of its children and parents."""

import re
from collections.abc import Sequence

_KIND = " ?(class|category|type|concept)"
# A relation such as `child of` is neither, since its column holds the other end.
_REST = r"(?! (of|to)\b)( \w+)?"
_UPPER = re.compile(rf"(parent|ancestor|hypernym|broader|manager|super{_KIND}){_REST}")
_LOWER = re.compile(rf"(child|descendant|hyponym|narrower|sub{_KIND}){_REST}")


def _words(heading: object) -> str:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", str(heading))
    return " ".join(re.sub(r"(?<=parent)(?=id$)", " ", parted.casefold()).split())


def child_and_parent(headings: Sequence[object], parent: str | None = None) -> list[int]:
    """Their two columns, or none if that is unclear. `parent` is the heading of the second."""
    words = list(map(_words, headings))
    upper = [w == _words(parent) if parent else _UPPER.fullmatch(w) for w in words]
    above, others = ([i for i, is_upper in enumerate(upper) if bool(is_upper) == b] for b in (1, 0))
    lower = [i for i in others if _LOWER.fullmatch(words[i])]
    if len(words) == 2 and not (parent or above) and len(lower) == 1:
        return [*lower, 1 - lower[0]]
    if len(above) != 1:
        return []
    # As `id` or `employee id` is to `manager id`.
    kind = words[above[0]].partition(" ")[2]
    same = [i for i in others if words[i] == kind]
    alike = [i for i in others if kind and words[i].endswith(f" {kind}")]
    return next(([*found, *above] for found in (others, lower, same, alike) if len(found) == 1), [])
