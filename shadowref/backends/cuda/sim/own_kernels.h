// More of CUDA C++, which a user's kernel may need and ours do not.
#pragma once

constexpr sim::Dimension blockDim = {256};
constexpr int warpSize = 32;
#define INFINITY __builtin_inff()

extern "C" float expf(float), logf(float), sqrtf(float), tanhf(float), fabsf(float),
    fmaxf(float, float), fminf(float, float);
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

template <class T> T __shfl_xor_sync(unsigned, T value, int flip) {
    return __builtin_bit_cast(
        T, sim::exchange(__builtin_bit_cast(unsigned, value), flip)
    );
}

template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
    return __shfl_xor_sync(mask, value, (threadIdx.x ^ lane) % warpSize);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, int distance) {
    int lane = threadIdx.x % warpSize;
    return __shfl_sync(mask, value, lane + distance * (lane + distance < warpSize));
}

template <class T> T atomicAdd(T* place, T value) {
    T old = *place;
    *place = old + value;
    return old;
}
