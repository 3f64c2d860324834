"""Metrics, protocols, studies and their reports."""
