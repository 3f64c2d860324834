"""From captures to the windows that an encoder takes."""
