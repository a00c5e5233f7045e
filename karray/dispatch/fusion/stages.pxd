from karray.dispatch.graph.storage cimport Node, Read, Storage
