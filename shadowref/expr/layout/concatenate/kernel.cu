// A few parts are a balanced tree of concat's plan, which takes two at a time. Many
// parts would make too long a kernel, so each is saved to its place by a launch of its
// own, and this plan reads the result.
template <class Src> using Concatenated = Src;
