// `start` says where the source's position 0 lies, for each element of the output. The
// indices were checked before this runs.
template <class Positions, class Start> struct TakeAlongAxis {
    Positions index;
    Start start;
    Index extent, stride;

    DEVICE Index source(Index i) const {
        Index position = cast<Index>(index.eval(i));
        return start.source(i) + (position < 0 ? position + extent : position) * stride;
    }
};
