// The indices were checked before this runs.
template <class Columns> struct Choose {
    Columns index;
    Index width;

    DEVICE Index source(Index y) const {
        return y * width + cast<Index>(index.eval(y));
    }
};
