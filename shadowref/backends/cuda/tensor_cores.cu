// *Tensor cores* multiply small matrices of 16-bit floats, and add the products to sums
// in float32. A whole warp issues each instruction, and each lane holds a *fragment* of
// every matrix: the rows `lane / 4` and 8 below, from the column `lane % 4 * 2`. GPUs
// have had these instructions since compute capability 8.0. The simulator has none.

#if defined(__NVCC__) && __CUDA_ARCH__ >= 800
constexpr bool HAS_TENSOR_CORES = true;
#define PTX(...) asm volatile(__VA_ARGS__)
#else
constexpr bool HAS_TENSOR_CORES = false;
#define PTX(...)
#endif

// These are in PTX, NVIDIA's assembly language. %0 is the first operand after the text.
// clang-format off
#define LOAD_FRAGMENT(suffix, to, row)                                                 \
    PTX("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];"   \
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                           \
        : "r"(unsigned(__cvta_generic_to_shared(row)))                                 \
        : "memory")
#define MULTIPLY(type, sums, a, b)                                                     \
    PTX("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                 \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"              \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
// clang-format on

// Rounds two floats to T, and packs them.
template <class T> DEVICE unsigned pair_of(float first, float second) {
    unsigned pair = 0;
    if constexpr (same<T, Bfloat16>)
        PTX("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else PTX("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

template <class T> DEVICE float item_of(unsigned pair, int n) {
    unsigned short bits = pair >> 16 * n;
    T item;
    __builtin_memcpy(&item, &bits, sizeof(T));
    return float(item);
}

// One instruction, which is right to about 20 bits.
DEVICE float quick_exp(float x) {
    constexpr float LOG2_E = 1.44269504f;
    PTX("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * LOG2_E));
    return x;
}

// The side of a fragment.
constexpr int FRAGMENT = 16;

// The factors of a @ b.T. An instruction takes all of a, but only half of b's rows.
enum Operand { LEFT, RIGHT };

// A lane's part of 16x16 numbers: two from each quarter. On the left the quarters go
// down and then across, and on the right the other way.
template <Operand WHICH> struct Fragment {
    unsigned pairs[4];

    // Loads from shared memory. Each lane gives the address of one row of one quarter.
    template <bool TRANSPOSES> static DEVICE Fragment load(const void* row) {
        Fragment f;
        if constexpr (TRANSPOSES) LOAD_FRAGMENT(".trans", f.pairs, row);
        else LOAD_FRAGMENT("", f.pairs, row);
        return f;
    }

    // The corner of the quarter that this lane gives an address for.
    static DEVICE int top() {
        return (WHICH == LEFT ? threadIdx.x : threadIdx.x / 2) & 8;
    }
    static DEVICE int left() {
        return (WHICH == LEFT ? threadIdx.x / 2 : threadIdx.x) & 8;
    }

    // Loads from memory whose rows lie together. at(i, k) is the address of an element.
    template <class At> static DEVICE Fragment of_rows(At at) {
        return load<false>(at(top() + threadIdx.x % 8, left()));
    }

    // The same where the columns lie together.
    template <class At> static DEVICE Fragment of_columns(At at) {
        return load<true>(at(top(), left() + threadIdx.x % 8));
    }
};

// A lane's part of 16x16 sums, in the order of a left factor.
struct FragmentOfSums {
    float sums[8] = {};

    static DEVICE int row(int n) { return threadIdx.x % WARP / 4 + n / 2 % 2 * 8; }
    static DEVICE int column(int n) { return threadIdx.x % 4 * 2 + n % 2 + n / 4 * 8; }

    // Adds a @ b.T. One instruction gives 8 of the columns.
    template <class T> DEVICE void add_product(Fragment<LEFT> a, Fragment<RIGHT> b) {
        unrolled<2>([&](int half) {
            float* s = sums + 4 * half;
            const unsigned* rows = b.pairs + 2 * half;
            if constexpr (same<T, Bfloat16>) MULTIPLY("bf16", s, a.pairs, rows);
            else MULTIPLY("f16", s, a.pairs, rows);
        });
    }
};
