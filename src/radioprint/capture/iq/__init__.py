"""One reader for each format of I/Q recording."""
