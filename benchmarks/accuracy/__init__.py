"""Scores on the public data in the folder $RIETRANS_DATA, and rounding errors."""
