template <class T, class Hot> struct OneHot {
    using Value = T;
    Hot index;
    Divisor num_choices;

    DEVICE T eval(Index i) const {
        auto [y, x] = num_choices.split(i);
        return cast<T>(x == cast<Index>(index.eval(y)));
    }
};
