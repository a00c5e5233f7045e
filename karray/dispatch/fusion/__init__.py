"""Divides pending work into fused stages, caches those plans, and runs them."""
