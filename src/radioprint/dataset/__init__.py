"""Labelled captures: where the labels come from, the windows on disk, and how they are split."""
