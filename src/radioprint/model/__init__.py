"""The model: its file, its runtime, and identifying with it."""
