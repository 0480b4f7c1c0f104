"""From expressions to a ``Program``, which either fast back end can run many times.

=============  ====================================================================
``structure``  What evaluations must have in common to share a program
``lowering``   Replacing composite nodes by their formulas
``joins``      Merging a chain of concats into one node
``passes``     Which nodes fuse, and which are stored first
``narrowing``  Storing only the part of a node that is read
``rewrites``   Letting a product finish its own result
``tails``      Running the maps after a layer in the layer's pass
``aliasing``   When a pass may write into memory that it also reads
``ordering``   Walking a pass's axes as they lie in memory
``program``    Where each pass reads and writes
``cache``      The programs that were planned lately
=============  ====================================================================
"""
