"""What a kernel calls: its indices, arrays, atomics and collectives, and Python's built-ins."""
