template <class Code, class Src> struct UnpackBits {
    using Value = Code;
    Src src;

    DEVICE Code eval(Index i) const {
        return {(unsigned char)(src.eval(i >> 1) >> 4 * (i & 1) & 15)};
    }
};
