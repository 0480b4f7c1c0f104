struct BroadcastScalar {
    Index only;  // always 0: a formula needs a member to have the size the host expects

    DEVICE Index source(Index) const { return only; }
};
