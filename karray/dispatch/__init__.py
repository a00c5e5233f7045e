"""Storage and views, the deferred graph, fusion, write hazards, and exchange with the host."""

from karray.dispatch import process as process
