"""The readers and writers that `rietrans-hierarchy` shares with lab, whose version it pins."""

from rietrans_lab._formats.csv_output import write_csv
from rietrans_lab._formats.opening import format_of, read_text, reporting_damage
from rietrans_lab._formats.run_files import read_tensors, write_json, write_tensors
from rietrans_lab._reading.labels import note_lookalikes
from rietrans_lab._tasks.pictures import figure_in, short_name
from rietrans_lab.edges._checks import check_spelling

__all__ = [
    "check_spelling",
    "figure_in",
    "format_of",
    "note_lookalikes",
    "read_tensors",
    "read_text",
    "reporting_damage",
    "short_name",
    "write_csv",
    "write_json",
    "write_tensors",
]
