"""The algorithms, each written once in the kernel language with the schedules that launch it."""
