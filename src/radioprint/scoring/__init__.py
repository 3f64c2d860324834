"""From embeddings to decisions: scorers, tail fits, fusion and calibration."""
