// Which factor an element is multiplied by. The product itself is an ordinary map.
struct RowOf {
    Divisor width;

    DEVICE Index source(Index i) const { return width.into(i); }
};
