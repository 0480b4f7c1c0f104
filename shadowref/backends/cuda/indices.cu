// Looks for an element that is no index below `limit`. A trap would ruin the context
// for every library in the process, so this runs first, and only reports.
template <class Src> struct FindBadIndex {
    Src src;
    unsigned long long* from_the_end;  // of the first bad one; stays 0 if there is none
    Index size, lowest, limit;

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto value = cast<Wide<typename Src::Value>>(src.eval(i));
            long long whole = cast<long long>(value);
            if (whole < lowest || whole >= limit || decltype(value)(whole) != value)
                atomicMax(from_the_end, (unsigned long long)(size - i));
        }
    }
};
