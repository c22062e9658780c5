from ._embed import embed_hierarchy
from ._embedding import HierarchyEmbedding, load
from ._scores import score_hierarchy

__all__ = ["HierarchyEmbedding", "embed_hierarchy", "load", "score_hierarchy"]
