"""``compile``: watch two real calls of a function, and replay what it evaluated.

There is one rule: where a replay cannot be shown to be right, the function runs.
Whatever stands in the way is called a *doubt*.

=============  ====================================================================
``compile``    The decorator, which looks for a recording that serves a call
``cache``      If there is none: whether to watch the call, or just run it
``arguments``  Finding the tensors and floats among a call's arguments
``calling``    Calling the function on them, and evaluating what it returns
``watching``   One watched call, from start to finish
``bytecode``   The names that a function's code uses
``library``    The functions and types of others that are known to keep no state
``search``     Following those names, to all that the function can reach
``attributes`` Which attributes of an object the search follows
``slots``      Variables, attributes and items, read and written alike
``state``      What the search found
``guards``     Checking that none of it has changed
``floats``     Stand-ins for float arguments, which take down their arithmetic
``arrays``     Stand-ins for ndarrays, which notice when NumPy uses one
``recorder``   Taking down each evaluation
``tying``      Which arguments of a call are the same elements
``recording``  Replaying
=============  ====================================================================
"""
