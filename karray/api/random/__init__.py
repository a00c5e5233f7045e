"""NumPy's random streams, and a generator that runs on the device."""
