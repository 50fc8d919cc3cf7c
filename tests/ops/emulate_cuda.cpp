// Runs the CUDA kernel's own source on the host. A warp is 32 coroutines that meet at each shuffle or vote.
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

namespace {

constexpr int kLanes = 32;
constexpr int kExited = -1, kVote = 0;  // Otherwise a lane waits at a shuffle, over that distance.

struct {
  unsigned x;
} blockIdx, threadIdx;

struct Warp {
  ucontext_t scheduler, lanes[kLanes];
  std::vector<char> stacks[kLanes];
  std::function<void()> body;
  int waits_at[kLanes];
  double posted[kLanes], exchanged[kLanes];
} warp;

int this_lane() { return threadIdx.x % kLanes; }

void meet(int place, double value) {
  warp.waits_at[this_lane()] = place;
  warp.posted[this_lane()] = value;
  swapcontext(&warp.lanes[this_lane()], &warp.scheduler);
}

void run_lane() {
  warp.body();
  warp.waits_at[this_lane()] = kExited;
}

// False if the lanes ever disagree about where to meet, which a card would answer with a hang or garbage.
bool run_warp(unsigned first_thread) {
  for (int lane = 0; lane < kLanes; ++lane) {
    warp.stacks[lane].resize(1 << 17);
    getcontext(&warp.lanes[lane]);
    warp.lanes[lane].uc_stack.ss_sp = warp.stacks[lane].data();
    warp.lanes[lane].uc_stack.ss_size = warp.stacks[lane].size();
    warp.lanes[lane].uc_link = &warp.scheduler;
    makecontext(&warp.lanes[lane], run_lane, 0);
  }
  do {
    for (int lane = 0; lane < kLanes; ++lane) {
      threadIdx.x = first_thread + lane;
      swapcontext(&warp.scheduler, &warp.lanes[lane]);
      if (warp.waits_at[lane] != warp.waits_at[0]) return false;
    }
    memcpy(warp.exchanged, warp.posted, sizeof warp.posted);
  } while (warp.waits_at[0] != kExited);
  return true;
}

template <class Real>
Real __shfl_xor_sync(unsigned, Real value, int distance) {
  meet(distance, value);
  return static_cast<Real>(warp.exchanged[this_lane() ^ distance]);
}

bool __any_sync(unsigned, bool flag) {
  meet(kVote, flag);
  for (double vote : warp.exchanged) flag |= vote != 0;
  return flag;
}

// The approximate intrinsics are given errors of their documented size, all of one sign.
float __fdividef(float a, float b) { return std::nextafter(a / b, 0.0f); }

float emulated_logf(float x) { return x <= 2 ? std::log(x) + 3.6e-7f : std::log(x) * (1 + 3.6e-7f); }
#define __logf emulated_logf  // The C library declares this name for itself.

unsigned short __ushort_as_half(unsigned short bits) { return bits; }

float __half2float(unsigned short bits) {
  const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
  const float size = exponent == 31 ? (mantissa ? NAN : INFINITY)
                     : exponent     ? std::ldexp(1024.0f + mantissa, exponent - 25)
                                    : std::ldexp(static_cast<float>(mantissa), -24);
  return bits >> 15 ? -size : size;
}

}  // namespace

#define CIG_CUDA_INTRINSICS
#include "cuda/plan.h"

// The card is tiny, so that small batches reach every geometry and need several grids.
extern "C" bool score(const cig::Problem* problem) {
  bool in_step = true;
  const auto run_grid = [&](auto kernel, const cig::Launch& launch, unsigned blocks) {
    warp.body = [&] { kernel.run_thread(launch); };
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (unsigned first = 0; first < cig::kBlockSize; first += kLanes) in_step &= run_warp(first);
    }
  };
  cig::plan(*problem, run_grid, cig::Card{2, 64});
  return in_step;
}
