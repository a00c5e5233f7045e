"""The data model: storages, the views of them, and arithmetic on their layouts."""
