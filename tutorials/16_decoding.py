"""
16. Decoding
============

A language model writes one token at a time, which is called *decoding*. Build that loop
for a tiny model, and add what real ones use: a cache of keys and values, rotary
positions, grouped heads, pages, and top-k sampling.

This lesson follows :doc:`12_attention`. The model's weights are random, so it writes
nonsense, but we can check that the cache and the pages change none of its scores.
"""

# %%
# A tiny model
# ------------
# A *token* is a number that stands for a piece of text. The model looks up a vector for
# each token, lets it attend to those before it, and gives a score to each possible next
# token. Attention is done by several *heads*, each with its own short queries, keys and
# values. A real model repeats this layer dozens of times, with dense layers between.
import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import testing

Array = np.ndarray
TOKENS, HEADS, DEPTH = 20, 4, 8
WIDTH = HEADS * DEPTH
rng = np.random.default_rng(0)
embeddings = rng.standard_normal((TOKENS, WIDTH))
to_q, to_k, to_v = rng.standard_normal((3, HEADS, WIDTH, DEPTH)) / WIDTH**0.5
to_scores = rng.standard_normal((WIDTH, TOKENS)) / 2


def project(tokens: list[int]) -> list[Array]:
    """Give q, k and v, each with the axes (head, token, feature)."""
    return [embeddings[tokens] @ w for w in (to_q, to_k, to_v)]


def next_scores(mixed: sr.Exp) -> Array:
    return mixed[..., -1, :].numpy().ravel() @ to_scores  # from the last token


def from_scratch(tokens: list[int]) -> Array:
    return next_scores(sr.attention(*project(tokens), causal=True))


text = [3, 1, 4]
while len(text) < 10:
    text.append(int(from_scratch(text).argmax()))
print(text)

# %%
# The cache
# ---------
# Each step works through the whole text again. But no token sees those after it, so its
# key and its value never change. Keep them in a *key-value cache*, and compute only the
# new token's. Its one query may see all that is in the cache, so it needs no mask.
#
# The cache has a fixed size, so that it never has to be copied. ``lengths`` says how
# much of it is filled. We start it as NaN, to show that the rest is not read.
keys, values = np.full((2, HEADS, 16, DEPTH), np.nan)
for place, token in enumerate(text):
    q, k, v = project([token])
    keys[:, [place]], values[:, [place]] = k, v
    cached = next_scores(sr.attention(q, keys, values, lengths=place + 1))
print("the same scores:", np.allclose(cached, from_scratch(text)))

# %%
# A text of 1,000 tokens now computes 1,000 keys, and not 500,500.
#
# Rotary positions
# ----------------
# Our model has a flaw. **Predict** what shuffling the earlier tokens does to its
# scores.
shuffled = [*text[-2::-1], text[-1]]
is_blind = np.allclose(from_scratch(shuffled), from_scratch(text))
print("the same scores:", is_blind)

# %%
# Nothing: a weighted mean has no order. *Rotary position embedding* (RoPE) gives it
# one. Take the features in pairs, as points in a plane, and turn each by an angle that
# is proportional to the token's position. Turning keeps their lengths, and beyond those
# a dot product depends only on the angle *between* two vectors, so a score then depends
# on how far the key is from the query. Each pair turns at its own speed, like the hands
# of a clock.
SPEEDS = 100.0 ** -np.linspace(0, 1, DEPTH // 2)


def turned(x: Array, places: Array | list[int]) -> Array:
    angles = np.outer(places, SPEEDS)
    return sr.rope(x, np.cos(angles), np.sin(angles)).numpy()


places, same = np.arange(40), np.ones((40, DEPTH))
grid = turned(same, places) @ turned(same, places).T
figure, ax = plt.subplots(figsize=(4.4, 3.4), layout="constrained")
figure.colorbar(ax.imshow(grid), label="score of two equal vectors")
ax.set(xlabel="position of the key", ylabel="position of the query")
plt.show()

# %%
# Each diagonal has one colour. A key's angle depends only on its own position, so it
# can be turned once, before it goes into the cache.
#
# Grouped heads
# -------------
# Each step reads the whole cache, and does only one multiply-add for each number in it.
# So it :doc:`waits for memory <14_roofline>`. With *grouped heads*, several heads of
# queries share one head of keys and values. From here on we keep two of the four.
GROUPS = 2


def heads(tokens: list[int], start: int = 0) -> tuple[Array, Array, Array]:
    (q, k, v), places = project(tokens), start + np.arange(len(tokens))
    return turned(q, places), turned(k[:GROUPS], places), v[:GROUPS]


def whole(tokens: list[int]) -> Array:
    return next_scores(sr.attention(*heads(tokens), causal=True))


q, k, v = heads(text)
repeated = sr.attention(q, k[[0, 0, 1, 1]], v[[0, 0, 1, 1]], causal=True)
print("neighbouring heads share:", np.allclose(next_scores(repeated), whole(text)))
print("order matters:", not np.allclose(whole(shuffled), whole(text)))
for shared in 32, 8:  # keys and values of 2 bytes, for 32 layers of 128 features
    size = 2 * 2 * 32 * 128 * shared * 8192
    print(f"a large model's cache of 8,192 tokens, {shared} heads: {size / 1e9:.1f} GB")

# %%
# Pages
# -----
# A server decodes many texts at once, and cannot know how long each will be. Room for
# the longest possible would mostly stay empty. So it cuts the cache into *pages* of a
# few tokens, and hands them out on demand. Each text has a *table* of its pages, and
# its token ``j`` is in page ``table[j // PAGE]``, at ``j % PAGE``.
PAGE = 4
k_pages, v_pages = np.full((2, 16, GROUPS, PAGE, DEPTH), np.nan)
free = rng.permutation(16).tolist()


def step(table: list[int], place: int, token: int) -> Array:
    """Put a token in its page, and score the next."""
    if place % PAGE == 0:
        table.append(free.pop())
    q, k, v = heads([token], place)
    slot = table[-1], slice(None), place % PAGE
    k_pages[slot], v_pages[slot] = k[:, 0], v[:, 0]
    mixed = sr.paged_attention(q[None], k_pages, v_pages, [table], [place + 1])
    return next_scores(mixed)


table: list[int] = []
for place, token in enumerate(text):
    paged = step(table, place, token)
print(f"pages {table}, the same scores:", np.allclose(paged, whole(text)))

# %%
# Texts that start alike can share their full pages. This one has the same first eight
# tokens, so it computes and stores only its ninth.
branch = table[:2]
branched = step(branch, 8, 7)
print(f"pages {branch}, the same scores:", np.allclose(branched, whole([*text[:8], 7])))

# %%
# Some models see only a *sliding window* of the last tokens, so their older pages can
# be given back. Change the window and the table here, and see which pages are read.
#
# .. playground:: paged_attention
#
# Sampling
# --------
# Always taking the highest score tends to repeat itself. *Sampling* draws the next
# token at random, with the softmax of the scores as its probabilities. But the many
# unlikely tokens add up to a fair chance of nonsense, so *top-k* sampling keeps only
# the best few. To draw one, lay the probabilities end to end and see where a uniform
# number falls.


def sample(scores: Array, k: int, seed: int, count: int = 1) -> Array:
    best, tokens = sr.top_k(scores, k)
    ends = sr.cumsum(sr.softmax(best), 0)[:-1]
    return tokens[(sr.random.uniform(seed, (count, 1)) >= ends).sum(-1)].numpy()


shares = np.bincount(sample(paged, 4, 0, 2000), minlength=TOKENS) / 2000
figure, ax = plt.subplots(figsize=(5.5, 2.8), layout="constrained")
ax.bar(np.arange(TOKENS) - 0.2, sr.softmax(paged).numpy(), 0.4, label="softmax")
ax.bar(np.arange(TOKENS) + 0.2, shares, 0.4, label="drawn from the top 4")
ax.set(xlabel="token", ylabel="share", xticks=range(0, TOKENS, 2))
ax.legend()
plt.show()

# %%
# That is the whole loop. ``examples/llama.py`` runs it on a trained model: see
# :doc:`/quantisation`.
scores = paged
while len(text) < 24:
    text.append(int(sample(scores, 4, seed=len(text))[0]))
    scores = step(table, len(text) - 1, text[-1])
print(text)

# %%
# Exercises
# ---------
# :func:`shadowref.testing.check` marks these on inputs of its own choosing.
pins = {"dtype": "float32", "values": "finite", "magnitude": 100, "max_extent": 20}
pins |= {"max_examples": 25, "seed": 0}

# %%
# **1.** Write the rotation in NumPy. With ``n = cos.shape[-1]``, feature ``i`` pairs
# with ``i + n``, and any from ``2 * n`` on stay as they are. A point ``(x, y)`` turns
# to ``(x cos - y sin, y cos + x sin)``.
#
# .. code-block:: python
#
#    def rotate(src, cos, sin):
#        ...
#
#    testing.check(rotate, "rope", **pins)
#
# **2.** Write attention over pages, for a batch of texts. ``q`` has the axes (text,
# head, token, feature), and the pages (page, head, slot, feature). There is no causal
# mask. Gather each text's keys and values, and call ``sr.attention``. All that lies
# past a length is NaN, and the table's entries there may be out of range.
#
# .. code-block:: python
#
#    def over_pages(q, k_pages, v_pages, table, lengths):
#        ...
#
#    testing.check(over_pages, "paged_attention", **pins)
#
# Solutions
# ---------
# **1.** Other models pair each feature with its neighbour. Mixing up the two ways gives
# no error, only a worse model.


def rotate(src: Array, cos: Array, sin: Array) -> Array:
    x, y, rest = np.split(src, [cos.shape[-1], 2 * cos.shape[-1]], axis=-1)
    return np.concatenate([x * cos - y * sin, y * cos + x * sin, rest], axis=-1)


print(testing.check(rotate, "rope", **pins))

# %%
# **2.** A real kernel looks up each page as it goes, and copies nothing.


def over_pages(
    q: Array, k_pages: Array, v_pages: Array, table: Array, lengths: Array
) -> Array:
    results = []
    for queries, own, length in zip(q, table, lengths, strict=True):
        page, slot = np.divmod(np.arange(length), k_pages.shape[2])
        k, v = (x[own[page], :, slot].swapaxes(0, 1) for x in (k_pages, v_pages))
        results.append(sr.attention(queries, k, v).numpy())
    return np.stack(results)


print(testing.check(over_pages, "paged_attention", **pins))

# %%
# What to remember
# ----------------
# Keys and values never change, so keep them. Reading them is then the cost of a step,
# which grouped heads and windows cut. Pages change only where they lie.
assert is_blind
assert np.allclose(cached, from_scratch(text[:10]))
assert np.allclose(np.diag(grid, 3), grid[0, 3])
assert np.allclose(branched, whole([*text[:8], 7]))
assert np.allclose(scores, whole(text))
assert set(np.flatnonzero(shares)) == set(np.argsort(paged)[-4:])
