# The C types that structure.py is compiled with.
cpdef tuple scan(roots)
cdef _number(tuple met, list structure, list nodes, dict places)
