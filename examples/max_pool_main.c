/* Makes max_pool.c a program that `shadowref check --exec` can test:
 *
 *     shadowref header > shadowref.h
 *     cc -I. examples/max_pool.c examples/max_pool_main.c -o max_pool
 *     shadowref check --exec ./max_pool pool reducer=maximum dtype=float32 ndim=2 */

#include "shadowref.h"

void max_pool(const float*, float*, int, int, int, int, int, int);

int main(void) {
    while (sr_next_case()) {
        sr_array src = sr_get("src", "float32"), out = sr_get("out", "float32");
        max_pool(
            src.data, out.data, src.shape[0], src.shape[1], sr_int("ksize", 0),
            sr_int("ksize", 1), sr_int("kstride", 0), sr_int("kstride", 1)
        );
    }
}
