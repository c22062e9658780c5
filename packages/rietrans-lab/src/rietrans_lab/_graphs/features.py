"""Reads the features of a graph's nodes, and what else is said of each node."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rietrans_lab._data.samples import Array, check_size
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.matrix_market import read_mtx
from rietrans_lab._formats.numpy_files import read_sparse
from rietrans_lab._formats.opening import format_of
from rietrans_lab._formats.pick import holds_arrays, read_bundle
from rietrans_lab._formats.source import Gaps, Note, Source
from rietrans_lab._graphs.node_table import node_rows, open_node_table
from rietrans_lab._tasks.features import default_groups, without_ids
from rietrans_lab.edges import EdgeList

# 7 may be saved as 7.0, 7,00 or 7.000e+00, but 7.000 might mean 7000.
_ROW_NUMBER = re.compile(r"\d{1,18}([.,]0{1,2})?|\d([.,]\d+)?[eE]\+?\d\d?")


class FeatureRequest(NamedTuple):
    """What to take from a file of features."""

    gaps: Gaps
    columns: Sequence[str] | None = None
    """The features, if a model has settled them."""
    isolated: bool = False
    """Whether a table's nodes that have no edge belong to the graph."""


class Features(NamedTuple):
    nodes: list[str]
    places: Array
    """Of the edge list's names among the nodes."""
    matrix: Array
    columns: list[str] | None
    others: dict[str, Array]
    """What else is said of the nodes, by the flags `label`, `groups` and `split`."""


def _named_others(source: Source) -> dict[str, str]:
    return {flag: name for flag in ("label", "groups", "split") if (name := getattr(source, flag))}


def is_matrix(path: Path) -> bool:
    return holds_arrays(path) or format_of(path) == ".mtx"


def _row_numbers(listed: EdgeList, rows: int) -> Array:
    """Features in an array have no names, so each node must be the number of a row."""
    numbers, first = [], listed.first_number
    for node, name in enumerate(listed.names):
        number = float(name.replace(",", ".")) - first if _ROW_NUMBER.fullmatch(name) else np.nan
        if not (number.is_integer() and 0 <= number < rows):
            raise ValueError(
                f"{listed.place(node)}: the node {name!r} has no features; their {rows} rows are "
                f"the nodes {first} to {first + rows - 1}, and only a table can name others"
            )
        numbers.append(int(number))
    return np.array(numbers)


def _matrix(path: Path, note: Note) -> tuple[Array, Bundle]:
    if format_of(path) == ".mtx":
        check_size(str(path), (sparse := read_mtx(path)).shape)
        matrix = sparse.toarray()
        return matrix, Bundle.of(path, {"x": matrix})
    bundle = read_bundle(path, note)
    if {"format", "shape"} <= {*bundle.shapes}:
        return read_sparse(bundle), bundle
    if (key := bundle.find(bundle.x)) is None:
        raise ValueError(f"{path} must hold the features as x, but has {bundle.listing()}")
    return bundle.get(key), bundle


def from_matrix(
    path: Path, listed: EdgeList, source: Source, asked: FeatureRequest, note: Note
) -> Features:
    if source.ignore:
        raise ValueError(f"--ignore does not apply to {path}, whose columns have no names")
    matrix, bundle = _matrix(path, note)
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise ValueError(f"{path} must hold a real matrix with one row of features per node")
    matrix = matrix.astype(float)
    fits = (abs(matrix) <= np.finfo(np.float32).max) | (np.isnan(matrix) & asked.gaps.allowed)
    if len(bad := np.argwhere(~fits)):
        row, column = bad[0].tolist()
        raise ValueError(
            f"{path}: feature {column} of node {row + listed.first_number} is not finite in "
            f"float32; fix it{asked.gaps.advice * bool(np.isnan(matrix[row, column]))}"
        )
    named = _named_others(source)
    if source.label:
        without_ids(matrix, None, source, note)
        named = (
            {"groups": bundle.groups} | named
            if bundle.find(bundle.groups) and source.label.lower() != "groups"
            else named
        )
    others = {flag: bundle.one_per_sample(name, f"--{flag}") for flag, name in named.items()}
    for flag, values in others.items():
        if len(values) != len(matrix):
            raise ValueError(
                f"{path} has {len(matrix)} nodes, but {named[flag]} has {len(values)} entries"
            )
    nodes = [str(row + listed.first_number) for row in range(len(matrix))]
    return Features(nodes, _row_numbers(listed, len(matrix)), matrix, None, others)


def from_table(
    path: Path, listed: EdgeList, source: Source, asked: FeatureRequest, note: Note
) -> Features:
    """The nodes are sorted, so that the order of the rows doesn't matter."""
    linked, others = set(listed.names), _named_others(source)
    named = [*others.values(), *source.ignore, *(asked.columns or ())]
    table = open_node_table(path, linked, named, note)
    apart, wanted = (
        {*map(table.column, named)},
        {flag: table.column(n) for flag, n in others.items()},
    )
    if source.label and (groups := default_groups(table, source, apart)) is not None:
        apart, wanted = apart | {groups}, {"groups": groups} | wanted
    own, rows = node_rows(table, linked, apart, source)
    nodes = sorted(rows if asked.isolated else linked)
    order, places = [rows[node] for node in nodes], {node: i for i, node in enumerate(nodes)}
    if lone := sorted({*nodes} - linked, key=rows.__getitem__):
        more = f", as are {len(lone) - 1:,} more" * (len(lone) > 1)
        where = table.sheet.place(table.lines[rows[lone[-1]]])
        note(f"{where}: {lone[-1]!r} is a node without edges{more}")
    columns: list[str] | None = list(
        asked.columns or table.numeric({*range(own + 1), *apart}, note)
    )
    matrix = table.numbers(columns or (), asked.gaps)
    if source.label:
        matrix, columns = without_ids(matrix, columns, source, note)
    said = {flag: table.texts(column)[order] for flag, column in wanted.items()}
    return Features(
        nodes, np.array([places[name] for name in listed.names]), matrix[order], columns, said
    )
