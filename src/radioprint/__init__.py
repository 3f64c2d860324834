"""Tell which physical radio sent a signal."""
