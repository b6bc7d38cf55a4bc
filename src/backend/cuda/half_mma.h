#pragma once

#include <cstdint>

namespace voxnear::detail {

/// On a warp's tensor core, adds the product of a 16 x 16 and a 16 x 8 matrix of float16 to float32
/// sums. Each lane gives its fragments as the PTX manual lays them out for `mma.m16n8k16`: four
/// `sums`, four words of `a` and two of `b`.
__device__ inline void half_mma(float* sums, const std::uint32_t (&a)[4],
                                const std::uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  for (int half = 0; half < 2; ++half) {  // Turing's instruction has half the depth
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }
#endif
}

}  // namespace voxnear::detail
