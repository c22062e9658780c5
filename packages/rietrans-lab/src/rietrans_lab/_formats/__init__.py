"""One small reader for each format, and the files of a run. None knows what the data is for."""
