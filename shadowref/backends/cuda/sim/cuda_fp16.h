// CUDA's float16, on the conversions that the CPU back end uses.
#pragma once
#include "../../cpu/loops/simd.h"

struct __half {
    uint16_t bits;
    __half() = default;
    explicit __half(float x) : bits(sr_to_half(x)) {}
    explicit __half(double x) : bits(sr_to_half(sr_double_to_odd(x))) {}
    // As on a GPU, every NaN becomes the same one, and loses its sign.
    explicit operator float() const {
        float x = sr_from_half(bits);
        return x == x ? x : __builtin_bit_cast(float, 0x7fffffff);
    }
};
