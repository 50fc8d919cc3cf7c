// Hopper's instructions for 64 outputs of 64 rows on one warpgroup. The tests have host versions of them.
#pragma once

#include <cuda_fp16.h>

#include "hopper/fragments.h"

namespace cig::hopper {
namespace {

// Two float16, each as large as it can be where the value is larger.
CIG_INLINE uint32_t to_halves(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

CIG_INLINE uint32_t to_rectified_halves(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.relu.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// It keeps a NaN.
CIG_INLINE uint32_t lesser_halves(uint32_t a, uint32_t b) {
  return bit_cast<uint32_t>(__hmin2_nan(bit_cast<__half2>(a), bit_cast<__half2>(b)));
}

// Each block reads a word once, so the first-level cache would only lose what else it holds.
CIG_INLINE uint4 read_once(const uint4* address) {
  uint4 words;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address)
               : "memory");
  return words;
}

// The next kernel on the stream may start once this is called, and waits for this one's end by the other.
CIG_INLINE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
CIG_INLINE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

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
