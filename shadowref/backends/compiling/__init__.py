"""``compile``: call a function once on placeholders, and replay what it evaluated.

=============  ====================================================================
``compile``    The decorator, and the recordings that it keeps
``arguments``  Finding the tensors and floats among a call's arguments
``recorder``   What stands in for the back end while the function runs
``private``    Telling the arrays that it makes from those that it closes over
``tying``      Which arguments of a call are the same elements
``recording``  Replaying
=============  ====================================================================
"""
