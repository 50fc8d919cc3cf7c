// Runs the fused forward pass's own source on the host, with the matrix instructions as PTX defines them.
#include <algorithm>

#include "cuda_on_host.h"

namespace {

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

std::vector<char> shared;

uint32_t __cvta_generic_to_shared(const char* address) { return address - shared.data(); }
float __ldg(const float* address) { return *address; }
uint4 __ldcg(const uint4* address) { return *address; }

uint32_t to_half(float x) {
  if (std::isnan(x)) return 0x7fff;
  const int exponent = std::max(std::ilogb(x), -14);
  const int steps = std::nearbyint(std::ldexp(std::abs(x), 10 - exponent));
  return std::signbit(x) << 15 | (((exponent + 14) << 10) + steps);
}

uint32_t to_halves(float first, float second, float low, float high) {
  return to_half(std::clamp(first, low, high)) | to_half(std::clamp(second, low, high)) << 16;
}

// The tests' time goes here.
const std::vector<float> halves = [] {
  std::vector<float> values(1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) values[bits] = __half2float(bits);
  return values;
}();

void publish_to_tensor_cores() { __syncthreads(); }
void begin_products() {}
void finish_products() {}
void pin(float (&)[8][2][2]) {}

// wgmma.m64n64k16, with B in core matrices of 8 rows by 16 bytes.
void add_products(float (&sums)[8][2][2], uint4 weights, uint32_t activations, uint32_t stride) {
  meet(kWholeWarpInstruction, weights);
  const float* value = halves.data();
  float a[2][16];
  for (int quad = 0; quad < 4; ++quad) {
    const auto held = from_lane<std::array<uint16_t, 8>>(this_lane() / 4 * 4 + quad);
    for (int i = 0; i < 8; ++i) a[i / 2 % 2][i / 4 * 8 + 2 * quad + i % 2] = value[held[i]];
  }
  for (int i = 0; i < 16; ++i) {
    const int row = i / 2 * 8 + this_lane() % 4 * 2 + i % 2;
    for (int piece = 0; piece < 2; ++piece) {
      const auto* b = reinterpret_cast<const uint16_t*>(&shared.at(activations + piece * stride + row * 16));
      for (int k = 0; k < 8; ++k) {
        sums[i / 2][0][i % 2] += a[0][8 * piece + k] * value[b[k]];
        sums[i / 2][1][i % 2] += a[1][8 * piece + k] * value[b[k]];
      }
    }
  }
}

// stmatrix.x4.trans
void store_pieces(uint32_t address, const uint32_t (&words)[4]) {
  meet(kWholeWarpInstruction, address);
  for (int i = 0; i < 8; ++i) {
    const uint32_t piece = from_lane<uint32_t>(i / 2 * 8 + this_lane() % 4 * 2 + i % 2);
    if (piece % 16) __builtin_trap();
    reinterpret_cast<uint16_t*>(&shared.at(piece))[this_lane() / 4] = words[i / 2] >> 16 * (i % 2);
  }
}

}  // namespace

#include "hopper/block.h"

using namespace cig::hopper;

extern "C" int64_t scratch_bytes(const int* widths, int count, int members) {
  return Plan::of({widths, widths + count}, members).scratch_bytes();
}

// The card has one multiprocessor, so that small batches reach both sizes of block.
extern "C" bool score(const int* widths, int count, int max_log_var, float* const* addresses,
                      const cig::Problem* problem) {
  const Ensemble ensemble{{widths, widths + count},
                          static_cast<float>(max_log_var),
                          addresses[0],
                          addresses[1],
                          addresses[2],
                          addresses[3]};
  const Fused fused = Fused::of(ensemble, *problem, 1);
  const Plan& plan = fused.forward.plan;
  for (blockIdx.y = 0; blockIdx.y < kGroups; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < plan.stream_chunks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < kThreads; ++threadIdx.x) pack_chunk(fused.forward);
    }
  }
  bool in_step = true;
  choose_variant(*problem, [&](auto kernel) {
    for (blockIdx.x = 0; blockIdx.x < fused.blocks(); ++blockIdx.x) {
      shared.assign(plan.shared_bytes(fused.block_rows), -1);  // All NaN, until it is written.
      in_step &= run_threads(kThreads, [&] { run_block(kernel, fused, shared.data()); });
    }
  });
  return in_step;
}
