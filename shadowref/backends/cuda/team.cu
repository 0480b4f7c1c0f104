// Folding one value from each thread of a *team*: neighbouring threads, a power of two
// in number. The whole warp must call, and for a team of several warps the whole block.

template <class T> DEVICE T from_other_lane(T value, int flip) {
    constexpr int WORDS = (sizeof(T) + 3) / 4;
    unsigned words[WORDS] = {};
    __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
    for (int k = 0; k < WORDS; ++k) words[k] = __shfl_xor_sync(~0u, words[k], flip);
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
}

// Among so many neighbouring lanes, folds those that are a multiple of STEP apart.
template <class Reducer, int STEP = 1>
DEVICE typename Reducer::Value fold_lanes(typename Reducer::Value value, int lanes) {
#pragma unroll
    for (int flip = WARP / 2; flip >= STEP; flip /= 2)
        if (flip < lanes) value = Reducer::combine(value, from_other_lane(value, flip));
    return value;
}

// Every thread of the team gets the result.
template <class Reducer>
DEVICE typename Reducer::Value fold_team(typename Reducer::Value value, int team) {
    value = fold_lanes<Reducer>(value, team);
    if (team <= WARP) return value;
    __shared__ typename Reducer::Value of_warp[BLOCK / WARP];
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    int warps = team / WARP, first = (threadIdx.x / WARP) & -warps;
    value = of_warp[first + (threadIdx.x & (warps - 1))];
    __syncthreads();  // before a later call writes of_warp again
    return fold_lanes<Reducer>(value, warps);
}
