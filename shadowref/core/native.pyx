"""What is many times quicker from C. shortcuts.py has the plain equivalents."""
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr

cdef extern from "Python.h":
    object PyType_GenericAlloc(type cls, Py_ssize_t items)

cnp.import_array()


def address_of(cnp.ndarray array):
    return <size_t>cnp.PyArray_DATA(array)


def instance(type cls, dict attributes):
    made = PyType_GenericAlloc(cls, 0)
    PyObject_GenericSetAttr(made, "__dict__", attributes)
    return made
