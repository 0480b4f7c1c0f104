template <class Codes> struct PackBits {
    using Value = unsigned char;
    Codes codes;

    DEVICE Value eval(Index i) const {
        return (codes.eval(2 * i).bits & 15) | codes.eval(2 * i + 1).bits << 4;
    }
};
