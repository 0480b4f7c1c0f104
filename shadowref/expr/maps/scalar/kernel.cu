// The number travels with the kernel's arguments, so changing it compiles nothing.
template <class T> using Scalar = Uniform<T>;
