"""What is remembered of evaluations, so that two mistakes raise an error.

One is a gradient through a tensor that was computed from ``wrt``, and so has lost its
formula. The other is an expression that waits while an update changes its operand.

===========  ======================================================================
``regions``  The bytes that a tensor shows, and whether two tensors share any
``history``  What was written to a tensor, and what that was computed from
``flows``    Which tensors of an expression a gradient could reach
``notes``    Taking down one evaluation
``escapes``  Values that leave for NumPy or a pickle, and may come back
``callers``  Which of an ndarray's methods is asking for an expression's values
``updates``  Refusing an expression that an update has overtaken
===========  ======================================================================

None of these records refers to a tensor's data, and none grows in a long loop.
"""
