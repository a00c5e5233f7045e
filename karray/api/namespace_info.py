"""namespace_info."""

__all__: list[str] = []
