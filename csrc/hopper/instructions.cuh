// Hopper's instructions for 64 outputs of 64 rows on one warpgroup. The tests have host versions of them.
#pragma once

#include <cuda_fp16.h>

#include "hopper/fragments.h"

namespace cig::hopper {
namespace {

CIG_INLINE uint32_t to_halves(float first, float second, float low, float high) {
  const __half2 pair = __floats2half2_rn(first, second);
  return bit_cast<uint32_t>(__hmin2_nan(__hmax2_nan(pair, __float2half2_rn(low)), __float2half2_rn(high)));
}

// The tensor cores read shared memory by a path of their own, which a plain barrier does not order.
CIG_INLINE void publish_to_tensor_cores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

CIG_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

CIG_INLINE void finish_products() {
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// Keeps the compiler from moving any use of the sums across this point.
CIG_INLINE void pin(Sums& sums) {
  CIG_UNROLL
  for (int i = 0; i < 32; ++i) asm volatile("" : "+f"(sums[i / 4][i / 2 % 2][i % 2])::"memory");
}

// Adds one step. `activations` is the shared address of 64 adjacent pieces, and `stride` leads to the next 8
// features of the same rows.
CIG_INLINE void add_products(Sums& sums, uint4 weights, uint32_t activations, uint32_t stride) {
  const uint64_t descriptor = activations >> 4 | stride >> 4 << 16 | uint64_t{8 * kPieceBytes >> 4} << 32;
#define CIG_SUMS(i) "+f"(sums[i][0][0]), "+f"(sums[i][0][1]), "+f"(sums[i][1][0]), "+f"(sums[i][1][1])
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
      : CIG_SUMS(0), CIG_SUMS(1), CIG_SUMS(2), CIG_SUMS(3), CIG_SUMS(4), CIG_SUMS(5), CIG_SUMS(6), CIG_SUMS(7)
      : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(descriptor));
#undef CIG_SUMS
}

// Transposes a warp's 16 outputs of 16 rows into pieces.
CIG_INLINE void store_pieces(uint32_t address, const uint32_t (&words)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

}  // namespace
}  // namespace cig::hopper
