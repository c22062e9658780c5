"""Takes samples and their labels from a table."""

from collections.abc import Sequence
from pathlib import Path

from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._formats.cells import is_number
from rietrans_lab._formats.sheet import having, open_sheet
from rietrans_lab._formats.source import Gaps, Note, Source
from rietrans_lab._formats.table import Table
from rietrans_lab._tasks.features import default_groups, without_ids
from rietrans_lab._tasks.labels import as_parts, refuse_targets_as_classes


def open_table(source: Source, wanted: Sequence[str], note: Note) -> Table:
    sheet = open_sheet(Path(source.path), note, source.delimiter, source.header, having(wanted))
    return Table(sheet, None if source.header is False else sheet.header_with(wanted))


def _check_header(table: Table, label: int, features: Sequence[str]) -> None:
    """Numbers may be wavelengths. They are a sample if the label's heading is a label too."""
    heading = table.header.cells[label]
    counting = list(table.header.cells) == list(map(str, range(len(table.header.cells))))
    if (
        all(map(is_number, features))
        and not counting
        and (is_number(heading) or heading in table.texts(label))
    ):
        raise table.sheet.fault(
            table.header.line,
            "it may be the header or a sample; say --header, or --no-header and give columns by "
            "their number from 1",
        )


def read_table(source: Source, note: Note, regress: bool, like: Labelled | None) -> Labelled:
    """`like` is the training data, if this is its test file."""
    label, columns = source.label or "", like.columns if like else None
    named = [label, *filter(None, (source.groups, source.domains, source.split))]
    table = open_table(source, [*named, *(columns or source.ignore)], note)
    ignored = [name for name in source.ignore if not like or table.has(name)]
    apart, gaps = {*map(table.column, named + ignored)}, Gaps.in_training(source.missing)
    usual = default_groups(table, source, apart)
    groups = table.column(source.groups) if source.groups else usual
    domains = table.column(source.domains) if source.domains else None
    answers, names = table.column(label), columns or table.numeric({*apart, usual}, note)
    if table.header.cells[answers] in table.sheet.numeric:
        refuse_targets_as_classes(source, label, regress)
    if source.header is None and not table.sheet.named:
        _check_header(table, answers, names)
    unnamed = gaps._replace(advice=", or say --missing drop")
    # Targets are read with the features, which may settle what a comma in them means.
    x = table.numbers([label] * regress + names, gaps, ", or leave the column out with --ignore")
    y, x = (x[:, 0], x[:, 1:]) if regress else (table.names(answers, unnamed), x)
    if not like:
        x, columns = without_ids(x, names, source, note)
    parts = None
    if split := source.split:
        where = f"the column {split!r}"
        parts = as_parts(
            table.texts(table.column(split)),
            lambda row: f"{table.sheet.place(table.lines[row])}: {where}",
        )
    return Labelled(
        {"vectors": samples.as_numbers(x, allow_nan=True)},
        y,
        None if groups is None else table.names(groups, unnamed),
        columns,
        None if domains is None else table.names(domains, unnamed),
        parts,
    )
