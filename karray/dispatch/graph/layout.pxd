cpdef size_of(shape)
cpdef broadcast_strides(shape, strides, target)
