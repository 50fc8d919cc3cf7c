// CUDA's built-ins on the host. Threads are coroutines, which meet at each shuffle, vote and barrier.
#pragma once

#include <ucontext.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#define CIG_CUDA_INTRINSICS

namespace {

constexpr int kLanes = 32, kMostThreads = 512;
// Otherwise a thread waits for its warp: at a shuffle, over that distance, or at a vote or a matrix
// instruction.
constexpr int kExited = -1, kBarrier = -2, kWholeWarpInstruction = 0;

struct {
  unsigned x, y;
} blockIdx, threadIdx;

using Message = std::array<uint64_t, 3>;

struct {
  ucontext_t scheduler, threads[kMostThreads];
  std::vector<char> stacks[kMostThreads];
  std::function<void()> body;
  int waits_at[kMostThreads];
  Message posted[kLanes], exchanged[kLanes];
} block;

int this_lane() { return threadIdx.x % kLanes; }

template <class Value>
void meet(int place, Value value) {
  static_assert(sizeof value <= sizeof(Message));
  block.waits_at[threadIdx.x] = place;
  memcpy(&block.posted[this_lane()], &value, sizeof value);
  swapcontext(&block.threads[threadIdx.x], &block.scheduler);
}

template <class Value>
Value from_lane(int lane) {
  Value value;
  memcpy(&value, &block.exchanged[lane], sizeof value);
  return value;
}

void run_thread() {
  block.body();
  block.waits_at[threadIdx.x] = kExited;
}

// To its next barrier, or its end.
bool run_warp(int first) {
  do {
    for (threadIdx.x = first; threadIdx.x < first + kLanes; ++threadIdx.x) {
      swapcontext(&block.scheduler, &block.threads[threadIdx.x]);
      if (block.waits_at[threadIdx.x] != block.waits_at[first]) return false;
    }
    memcpy(block.exchanged, block.posted, sizeof block.posted);
  } while (block.waits_at[first] >= 0);
  return true;
}

// False if the threads ever disagree about where to meet, which a card would answer with a hang or garbage.
// Each warp runs as far ahead of the next as the barriers let it, so a missing one changes the result.
bool run_threads(int threads, std::function<void()> body) {
  block.body = body;
  for (int thread = 0; thread < threads; ++thread) {
    block.stacks[thread].resize(1 << 17);
    getcontext(&block.threads[thread]);
    block.threads[thread].uc_stack.ss_sp = block.stacks[thread].data();
    block.threads[thread].uc_stack.ss_size = block.stacks[thread].size();
    block.threads[thread].uc_link = &block.scheduler;
    makecontext(&block.threads[thread], run_thread, 0);
  }
  do {
    for (int first = 0; first < threads; first += kLanes) {
      if (!run_warp(first) || block.waits_at[first] != block.waits_at[0]) return false;
    }
  } while (block.waits_at[0] != kExited);
  return true;
}

void __syncthreads() { meet(kBarrier, 0); }

template <class Value>
Value __shfl_sync(unsigned, Value value, int lane) {
  meet(kWholeWarpInstruction, value);
  return from_lane<Value>(lane);
}

template <class Value>
Value __shfl_xor_sync(unsigned, Value value, int distance) {
  meet(distance, value);
  return from_lane<Value>(this_lane() ^ distance);
}

bool __any_sync(unsigned, bool flag) {
  meet(kWholeWarpInstruction, flag);
  for (int lane = 0; lane < kLanes; ++lane) flag |= from_lane<bool>(lane);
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
