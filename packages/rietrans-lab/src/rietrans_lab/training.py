"""The training behind the estimator and the command, for networks of your own."""

from rietrans_lab._classification import accuracy, train_classifier
from rietrans_lab._edge_split import EdgeSplit, Pairs, split_edges
from rietrans_lab._link_prediction import link_auc, train_links
from rietrans_lab._loop import History, Session
from rietrans_lab._recipe import Recipe

__all__ = [
    "EdgeSplit",
    "History",
    "Pairs",
    "Recipe",
    "Session",
    "accuracy",
    "link_auc",
    "split_edges",
    "train_classifier",
    "train_links",
]
