from karray.dispatch.fusion.plan_cache cimport Plan
from karray.dispatch.graph.storage cimport Node, Read, Storage

cpdef evaluate_one(Storage storage)
