"""Adapts karray to other libraries, and stands in for NumPy's modules."""
