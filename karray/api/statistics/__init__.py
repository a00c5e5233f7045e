"""Reductions and scans, and the statistics that are composed of them."""
