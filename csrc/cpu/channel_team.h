// Lanes that run along the channels of one row: for long rows, for few rows, and for repeats.
#pragma once

#include "cpu/vectors.h"
#include "math/row.h"

namespace cig {
namespace {

template <class V, class Word, int... Lane>
CIG_INLINE V load_converted(const char* address, std::integer_sequence<int, Lane...>) {
  const auto words = load_unaligned<VectorOf<Word, sizeof...(Lane)>>(address);
  return V{words[Lane]...};
}

// One register's worth of float32 or bfloat16 elements.
template <class V>
CIG_INLINE V load_register(const char* address, Dtype dtype) {
  constexpr int N = kLaneCount<V>;
  constexpr auto lanes = std::make_integer_sequence<int, N>{};
  if (dtype == Dtype::float32) return load_converted<V, float>(address, lanes);
  const auto bits = load_converted<VectorOf<uint32_t, N>, uint16_t>(address, lanes) << 16;
  return __builtin_convertvector(bit_cast<VectorOf<float, N>>(bits), V);
}

template <class V>
CIG_INLINE Twin<V> load(const char* address, Dtype dtype) {
  return {load_register<V>(address, dtype),
          load_register<V>(address + kLaneCount<V> * element_size(dtype), dtype)};
}

// For the few loads that would run past the end of a tensor: `size` bytes, then zeros.
template <class V>
CIG_NOINLINE Twin<V> load_padded(const char* address, Dtype dtype, int64_t size) {
  char padded[sizeof(Twin<V>)] = {};
  memcpy(padded, address, size);
  return load<V>(padded, dtype);
}

class ChannelTeam {
  template <class Real>
  using Register = std::conditional_t<kIsSingle<Real>, Floats, Doubles>;
  static constexpr int kStep = 2 * CIG_LANES;

 public:
  template <class Real>
  using Vector = Twin<Register<Real>>;
  template <class V>
  using PerRow = RealOf<V>;
  static constexpr int kMaxPairedMembers = kMaxMembers;

  explicit ChannelTeam(const Problem& problem)
      : channels_(problem.channels),
        tail_start_(channels_ / kStep * kStep),
        dtype_(problem.dtype),
        weights_(problem.weights),
        mean_end_(end_of(problem.mean, problem)),
        log_var_end_(end_of(problem.log_var, problem)) {
    for (int d = 0; weights_ && d < channels_; ++d) has_zero_weight_ |= weights_[d] == 0;
    for (int d = tail_start_; d < channels_; ++d) tail_weights_[d - tail_start_] = weights_ ? weights_[d] : 1;
  }

  template <class Real, class Size, class Visit>
  CIG_INLINE void sweep(Row row, Size size, Visit visit) const {
    using R = Register<Real>;
    using V = Vector<Real>;
    constexpr int N = 2 * kLaneCount<R>;
    for (int d = 0; d < channels_; d += N) {
      const bool in_tail = d >= tail_start_;
      const float* weights = in_tail ? tail_weights_ + (d - tail_start_) : weights_ ? weights_ + d : nullptr;
      const V weight =
          weights ? load<R>(reinterpret_cast<const char*>(weights), Dtype::float32) : splat<V>(1);

      V mean[Size::kCapacity], log_var[Size::kCapacity];
      const int64_t offset = int64_t{d} * element_size(dtype_);
      const auto load_members = [&](auto read) {
        size.template each<V>([&](int k) {
          mean[k] = read(row.mean + k * row.mean_stride + offset, mean_end_);
          log_var[k] = read(row.log_var + k * row.log_var_stride + offset, log_var_end_);
        });
      };
      if (in_tail) {
        // A whole vector is read wherever the tensor has one. The lanes beyond the row have weight 0.
        load_members([&](const char* address, const char* end) {
          const int64_t left = end - address;
          return left >= N * element_size(dtype_) ? load<R>(address, dtype_)
                                                  : load_padded<R>(address, dtype_, left);
        });
      } else if (dtype_ == Dtype::float32) {
        load_members([](const char* address, const char*) { return load<R>(address, Dtype::float32); });
      } else {
        load_members([](const char* address, const char*) { return load<R>(address, Dtype::bfloat16); });
      }
      if (in_tail || has_zero_weight_) {
        size.template each<V>([&](int k) {
          mean[k] = select(weight == 0, V{}, mean[k]);
          log_var[k] = select(weight == 0, V{}, log_var[k]);
        });
      }
      const bool ends_run =
          !kIsSingle<Real> || weights_ || d + N >= tail_start_ || (d / N + 1) % kLongestRun == 0;
      visit(mean, log_var, weight, ends_run);
    }
  }

  template <class V>
  CIG_INLINE auto sum(V x) const {
    return sum_lanes(x);
  }

  CIG_INLINE bool anyone(bool flag) const { return flag; }

 private:
  static const char* end_of(const Input& input, const Problem& problem) {
    return input.data + (problem.members - 1) * input.member_stride + (problem.rows - 1) * input.row_stride +
           int64_t{problem.channels} * element_size(problem.dtype);
  }

  int channels_;
  int tail_start_;
  Dtype dtype_;
  const float* weights_;
  const char* mean_end_;
  const char* log_var_end_;
  bool has_zero_weight_ = false;
  float tail_weights_[kStep] = {};
};

}  // namespace
}  // namespace cig
