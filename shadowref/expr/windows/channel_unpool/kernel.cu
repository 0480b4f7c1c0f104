#include "backends/cuda/spread.cu"

// Seen as an image with one row per channel, this is unpool with nsize x 1 windows.
template <class Total, class Rule, class Src, class Pooled, class Grad>
using ChannelUnpool = Spread<Total, Rule, Src, Pooled, Grad>;
