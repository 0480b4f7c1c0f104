"""From expressions to a ``Program``, which either fast back end can run many times.

Planning is a list of steps, each a function from a ``Graph`` to a ``Graph``. They are
listed in ``pipeline``, and each has a file:

==============  ===================================================================
``lowering``    Replaces composite nodes by their formulas
``merging``     Makes one node of equal nodes, and of a chain of concats
``narrowing``   Computes only the part of each node that is read
``packing``     Arranges weights and images for the CPU's product kernel
``hoisting``    Takes out what depends only on constants, to be prepared once
``fusing``      Cuts the graph into passes, with ``storing`` and ``epilogues``
``layouts``     Chooses the order of each temporary's axes in memory
``allocating``  Says where each pass reads and writes, with ``ordering``
==============  ===================================================================

``structure`` says what evaluations must have in common to share a program, and
``cache`` keeps the programs that were planned lately.
"""
