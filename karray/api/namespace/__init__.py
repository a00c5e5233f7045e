"""The rest of NumPy's names, which load on first use, and the stubs that show them to editors."""
