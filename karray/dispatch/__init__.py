"""Storage and views, the deferred graph, fusion, write hazards, and exchange with the host."""

from karray.dispatch.memory import fork_exit as fork_exit
