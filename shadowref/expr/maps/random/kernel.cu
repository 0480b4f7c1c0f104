// Philox4x32-10. No thread keeps any state, so the order of the threads cannot matter.
template <class Seed> struct RandomBits {
    using Value = unsigned;
    Seed seed;

    DEVICE unsigned eval(Index i) const {
        unsigned long long key = seed.eval(0), position = i;
        unsigned a = position, b = position >> 32, c = 0, d = 0;
        unsigned first = key, second = key >> 32;
#pragma unroll
        for (int round = 0; round < 10; ++round) {
            unsigned high_a = __umulhi(a, 0xD2511F53), low_a = a * 0xD2511F53;
            unsigned high_c = __umulhi(c, 0xCD9E8D57), low_c = c * 0xCD9E8D57;
            a = high_c ^ b ^ first, b = low_c, c = high_a ^ d ^ second, d = low_a;
            first += 0x9E3779B9, second += 0xBB67AE85;
        }
        return a;
    }
};
