"""What `rietrans-hierarchy` shares with lab, whose version it pins."""

from rietrans_lab._cli.progress import progress_bar
from rietrans_lab._formats.cells import MISSING
from rietrans_lab._formats.csv_output import write_csv
from rietrans_lab._formats.opening import format_of, read_text, reporting_damage
from rietrans_lab._formats.run_files import read_tensors, write_json, write_tensors
from rietrans_lab._reading.labels import note_lookalikes
from rietrans_lab._tasks.pictures import figure_in
from rietrans_lab.edges._checks import check_spelling
from rietrans_lab.edges._read import first_row

__all__ = [
    "MISSING",
    "check_spelling",
    "figure_in",
    "first_row",
    "format_of",
    "note_lookalikes",
    "progress_bar",
    "read_tensors",
    "read_text",
    "reporting_damage",
    "write_csv",
    "write_json",
    "write_tensors",
]
