from cpython.object cimport PyObject_GenericSetAttr


cdef inline object instance(cls, dict attributes):
    """Make a node that has these attributes, without running its constructor."""
    node = cls.__new__(cls)
    PyObject_GenericSetAttr(node, "__dict__", attributes)
    return node
