// More of CUDA C++, which a user's kernel may need and ours do not.
#pragma once

constexpr sim::Dimension blockDim = {256};
constexpr int warpSize = 32;
#define INFINITY __builtin_inff()

#define __host__
using size_t = decltype(sizeof 0);
struct alignas(16) float4 {
    float x, y, z, w;
};

extern "C" float expf(float), exp2f(float), logf(float), log2f(float), sqrtf(float),
    sinf(float), cosf(float), tanhf(float), erff(float), fabsf(float), floorf(float),
    ceilf(float), rintf(float), powf(float, float), fmaxf(float, float),
    fminf(float, float);
extern "C" int printf(const char*, ...), abs(int);
#define __expf expf
#define __logf logf
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }

inline void __syncwarp(unsigned = ~0u) { sim::exchange(0, 0); }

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

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
    int lane = threadIdx.x % warpSize;
    return __shfl_sync(mask, value, lane - distance * (lane >= distance));
}

template <class T, class Value> T atomicAdd(T* place, Value value) {
    T old = *place;
    *place = old + value;
    return old;
}
