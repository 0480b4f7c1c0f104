// The part of CUDA C++ that the kernels use, for a host compiler. It includes no
// headers, which would take longer to compile than a kernel does.
#pragma once

namespace sim {
struct Dimension {
    unsigned x;
};
extern Dimension thread, block, grid;
bool barrier(bool vote = false);  // tells whether any thread voted
unsigned exchange(unsigned value, int flip);
}  // namespace sim

#define threadIdx sim::thread
#define blockIdx sim::block
#define gridDim sim::grid

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ static  // one block runs at a time

inline void __syncthreads() { sim::barrier(); }
inline int __syncthreads_or(int vote) { return sim::barrier(vote); }
inline unsigned __shfl_xor_sync(unsigned, unsigned value, int flip) {
    return sim::exchange(value, flip);
}

// One thread runs at a time, so a plain update is atomic.
template <class T> void atomicMax(T* place, T value) {
    if (value > *place) *place = value;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return (unsigned long long)a * b >> 32;
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

#define SIM_UNARY(name)                                                                \
    inline float name(float x) { return __builtin_##name##f(x); }                      \
    inline double name(double x) { return __builtin_##name(x); }
#define SIM_BINARY(name)                                                               \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }          \
    inline double name(double x, double y) { return __builtin_##name(x, y); }
namespace sim::math {
// clang-format off
SIM_UNARY(exp) SIM_UNARY(expm1) SIM_UNARY(log) SIM_UNARY(log1p) SIM_UNARY(sin)
SIM_UNARY(cos) SIM_UNARY(tanh) SIM_UNARY(erf) SIM_UNARY(erfc) SIM_UNARY(sqrt)
SIM_UNARY(fabs) SIM_UNARY(floor) SIM_UNARY(ceil) SIM_UNARY(rint)
SIM_UNARY(trunc) SIM_UNARY(exp2) SIM_UNARY(log2)
SIM_BINARY(pow) SIM_BINARY(fmod) SIM_BINARY(copysign)
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
// clang-format on
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
}  // namespace sim::math
using namespace sim::math;
