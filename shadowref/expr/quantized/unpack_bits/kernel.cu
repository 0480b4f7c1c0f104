template <class Code, class Src> struct UnpackBits {
    using Value = Code;
    Src src;

    DEVICE Code eval(Index i) const {
        return {(unsigned char)(src.eval(i >> 1) >> 4 * (i & 1) & 15)};
    }

    template <int N> DEVICE Pack<Code, N> pack(Index i) const {
        auto bytes = load<N / 2>(src, i >> 1);
        Pack<Code, N> codes;
        unrolled<N>([&](int k) {
            codes.item[k] = {(unsigned char)(bytes.item[k / 2] >> 4 * (k & 1) & 15)};
        });
        return codes;
    }
};
