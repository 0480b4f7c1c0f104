/* The loop for one instruction set. philox.h includes this once for each.

   Each word lies in the lower half of a lane of 64 bits, where one instruction gives
   its whole product. What is in the upper half never matters. */
static TARGET void NAME(uint32_t* out, uint64_t first, intptr_t count, uint64_t key) {
    typedef uint64_t lanes __attribute__((vector_size(BYTES)));
    enum { LANES = BYTES / 8, VECTORS = BYTES / 16 }; /* whose rounds overlap */
    const lanes zero = {0};
    lanes ramp;
    for (int i = 0; i < LANES; i++) ramp[i] = first + i;
    for (intptr_t done = 0; done < count; done += LANES * VECTORS) {
        uint32_t words[LANES * VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            lanes a = ramp + (done + v * LANES), b = a >> 32, c = zero, d = zero;
#pragma GCC unroll 10
            for (uint64_t round = 0; round < 10; round++) {
                const lanes by_a = (lanes)TIMES(a, zero + 0xD2511F53);
                const lanes by_c = (lanes)TIMES(c, zero + 0xCD9E8D57);
                a = by_c >> 32 ^ b ^ (key + round * 0x9E3779B9), b = by_c;
                c = by_a >> 32 ^ d ^ ((key >> 32) + round * 0xBB67AE85), d = by_a;
            }
            for (int i = 0; i < LANES; i++) words[v * LANES + i] = a[i];
        }
        if (count - done >= LANES * VECTORS) memcpy(out + done, words, sizeof words);
        else memcpy(out + done, words, sizeof(uint32_t) * (count - done));
    }
}

#undef NAME
#undef TARGET
#undef BYTES
#undef TIMES
