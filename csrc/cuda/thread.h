// What one CUDA thread does, and how many there are. Apart from CUDA's built-in variables and intrinsics this
// is plain C++, so the tests also run it on the host.
//
// A power-of-two group of adjacent threads shares a row. Each takes a few adjacent channels at a time.
#pragma once

#include "math/row.h"

namespace cig {
namespace {

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 128;
constexpr unsigned kWholeWarp = 0xffffffffu;

struct Launch {
  Problem problem;
  int64_t first_row;
  int log2_lanes;  // Threads to a row.
  bool aligned;    // Whether each thread's channels can be read with one load.
};

// Aligned to its size, so that copying it is one load of up to 16 bytes.
template <class Word, int N>
struct alignas(N * sizeof(Word)) Packet {
  Word words[N];
};

CIG_INLINE float from_half(uint32_t bits, Dtype dtype) {
  if (dtype == Dtype::bfloat16) return bit_cast<float>(bits << 16);
  return __half2float(__ushort_as_half(static_cast<unsigned short>(bits)));
}

// `Width` is how many channels a thread holds at once.
template <int Width>
struct WarpTeam {
  template <class Real>
  using Vector = Real;
  template <class V>
  using PerRow = V;
  static constexpr int kMaxPairedMembers = 10;
  static constexpr bool kReducesFirst = false;

  const float* weights;
  int channels;
  Dtype dtype;
  bool aligned;
  int lanes;
  int lane;

  template <class Real, class Size, class Visit>
  CIG_INLINE void sweep(Row row, Size size, Visit visit) const {
    constexpr int N = kIsSingle<Real> ? Width : 1;
    for (int first = lane * N; first < channels; first += lanes * N) {
      float means[Size::kCapacity][N], log_vars[Size::kCapacity][N], channel_weights[N];
      CIG_UNROLL
      for (int n = 0; n < N; ++n) {
        channel_weights[n] = first + n >= channels ? 0 : weights ? weights[first + n] : 1;
      }
      load<Real>(row, size, first, means, log_vars);
      CIG_UNROLL
      for (int n = 0; n < N; ++n) {
        if (channel_weights[n] == 0) continue;
        Real mean[Size::kCapacity], log_var[Size::kCapacity];
        size.template each<Real>([&](int k) {
          mean[k] = means[k][n];
          log_var[k] = log_vars[k][n];
        });
        visit(mean, log_var, Real{channel_weights[n]}, true);  // The card's logarithm is cheap.
      }
    }
  }

  // Every lane adds the same pairs, so all of them end with the same bits.
  template <class Real>
  CIG_INLINE Real sum(Real x) const {
    CIG_ROLLED
    for (int distance = 1; distance < lanes; distance *= 2) x += __shfl_xor_sync(kWholeWarp, x, distance);
    return x;
  }

  CIG_INLINE bool anyone(bool flag) const { return __any_sync(kWholeWarp, flag); }

 private:
  // The branches are outside the loops over members, so that all the loads are in flight together.
  template <class Real, class Size, int N>
  CIG_INLINE void load(Row row, Size size, int first, float (*means)[N], float (*log_vars)[N]) const {
    const auto each_input = [&](int element_size, auto read) {
      const int64_t offset = int64_t{first} * element_size;
      size.template each<Real>([&](int k) {
        read(row.mean + k * row.mean_stride + offset, means[k]);
        read(row.log_var + k * row.log_var_stride + offset, log_vars[k]);
      });
    };
    const auto read_all = [&](auto word, auto convert) {
      using Word = decltype(word);
      if (N == 1 || aligned) {
        each_input(sizeof(Word), [&](const char* address, float* values) {
          const Packet<Word, N> packet = *reinterpret_cast<const Packet<Word, N>*>(address);
          CIG_UNROLL
          for (int n = 0; n < N; ++n) values[n] = convert(packet.words[n]);
        });
      } else {
        each_input(sizeof(Word), [&](const char* address, float* values) {
          CIG_UNROLL
          for (int n = 0; n < N; ++n) {
            values[n] = convert(first + n < channels ? reinterpret_cast<const Word*>(address)[n] : Word{});
          }
        });
      }
    };
    if (dtype == Dtype::float32) {
      read_all(float{}, [](float value) { return value; });
    } else {
      read_all(uint16_t{}, [&](uint16_t bits) { return from_half(bits, dtype); });
    }
  }
};

// Calls visit with the estimator as a type.
template <class Visit>
void with_estimator(Estimator estimator, Visit visit) {
  switch (estimator) {
    case Estimator::moment:
      return visit(std::integral_constant<Estimator, Estimator::moment>{});
    case Estimator::bhattacharyya:
      return visit(std::integral_constant<Estimator, Estimator::bhattacharyya>{});
    case Estimator::kl:
      return visit(std::integral_constant<Estimator, Estimator::kl>{});
  }
}

// One compiled kernel.
// `Blocks` fit on a multiprocessor, which caps registers: 128 a thread at four, and 255 at two.
template <Estimator E, class Size, int Width, int Blocks = 1>
struct Variant {
  static constexpr int kWidth = Width, kMinBlocks = Blocks;

  static CIG_INLINE void run_thread(const Launch& launch) {
    const Problem& problem = launch.problem;
    const int64_t thread = int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
    const int lanes = 1 << launch.log2_lanes;
    const int lane = threadIdx.x & (lanes - 1);
    const int64_t row = launch.first_row + (thread >> launch.log2_lanes);
    const WarpTeam<Width> team{problem.weights, problem.channels, problem.dtype, launch.aligned, lanes, lane};
    // Shuffles need the whole warp, so threads past the end repeat the last row and write nothing.
    const bool exists = row < problem.rows;
    score_row<E>(team, problem, Size{problem.members}, exists ? row : problem.rows - 1, exists && lane == 0);
  }
};

}  // namespace
}  // namespace cig
