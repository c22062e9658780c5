"""Takes samples or nodes from a table."""

from collections.abc import Iterable

from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._formats.cells import is_number, name_key
from rietrans_lab._formats.sheet import Sheet, having
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._formats.table import Table
from rietrans_lab._reading.ids import check_subjects, without_ids
from rietrans_lab._reading.labels import checked_entries, refuse_targets_as_classes
from rietrans_lab._reading.wanted import Wanted, named_fields


def names_in(source: Source, wanted: Wanted) -> list[str]:
    """The columns that the table must have."""
    return [*named_fields(source).values(), *(wanted.columns or source.ignore)]


def _check_header(table: Table, label: int) -> None:
    """Numbers may be wavelengths. They are a sample if the label's heading is a label too."""
    cells = table.header.cells
    numbers = all(map(is_number, cells[:label] + cells[label + 1 :]))
    a_label = is_number(cells[label]) or cells[label] in table.texts(label)
    if numbers and a_label and cells != list(map(str, range(len(cells)))):
        advice = "say --header, or --no-header and give columns by their number from 1"
        raise table.sheet.fault(table.header.line, f"it may be the header or a sample; {advice}")


def from_table(
    table: Table, source: Source, wanted: Wanted, note: Note, apart: Iterable[int] = ()
) -> Labelled:
    """`apart` are further columns that hold no features."""
    headings, fields = table.header.cells, named_fields(source)
    places = {flag: table.column(name) for flag, name in fields.items()}
    apart = {*apart, *map(table.column, () if wanted.columns else source.ignore)}
    if "y" in places and table.has("groups") and "groups" not in map(name_key, source.keep):
        if (groups := table.column("groups")) not in {*apart, places["y"], places.get("split")}:
            places.setdefault("groups", groups)
        apart.add(groups)
    names = wanted.columns or table.numeric({*apart, *places.values()}, note)
    if "y" in places and headings[places["y"]] in table.sheet.about.get("numeric", ()):
        refuse_targets_as_classes(source, fields["y"], wanted)
    # Targets are read with the features, which may settle what a comma in them means.
    targets = [headings[places.pop("y")]] if wanted.answers == "targets" else []
    x = table.numbers(targets + names, wanted.gaps, wanted.advice)
    said, x = {"y": x[:, 0]} if targets else {}, x[:, len(targets) :]
    for flag, column in places.items():
        said[flag] = checked_entries(
            flag, table.texts(column), table.place_in(column), wanted, source
        )
    if wanted.answers and not wanted.columns:
        unused = {headings[c] for c in {*range(len(headings))} - {*apart, *places.values()}}
        check_subjects(
            unused - {*names, *targets}, lambda n: table.texts(table.column(n)), said, source
        )
        kept = without_ids(x, names, source, note)
        x, names = x[:, kept], [names[column] for column in kept]
    return Labelled({"vectors": samples.as_numbers(x, allow_nan=True)}, said, names)


def read_table(source: Source, wanted: Wanted, note: Note) -> Labelled:
    """Without a header, a model's features are all columns, or where its own table had them."""
    sheet = Sheet(source, note, having(names := names_in(source, wanted)))
    table = Table(sheet, None if source.header is False else sheet.header_with(names))
    if source.label and source.header is None and not sheet.named:
        _check_header(table, table.column(source.label))
    if source.header is False and (columns := wanted.columns) and not wanted.answers:
        if len(headings := table.header.cells) == len(columns):
            wanted = wanted._replace(columns=headings)
        elif not all(map(table.has, columns)):
            raise ValueError(
                f"{sheet.path} has {len(headings)} columns; with --no-header it must hold just "
                f"the model's {len(columns)} features, in their order in training"
            )
    return from_table(table, source, wanted, note)
