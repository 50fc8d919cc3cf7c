// Lanes that run along the channels of one row: for long rows, for few rows, and for repeats.
#pragma once

#include "cpu/load.h"
#include "cpu/reduce.h"
#include "math/row.h"

namespace cig {
namespace {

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
  static constexpr bool kReducesFirst = true;

  explicit ChannelTeam(const Problem& problem)
      : reducer_(problem),
        channels_(problem.channels),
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
      const V weight = weights_from<R>(d);

      V mean[Size::kCapacity], log_var[Size::kCapacity];
      const int64_t offset = int64_t{d} * element_size(dtype_);
      const auto load_members = [&](auto read) {
        size.template each<V>([&](int k) {
          mean[k] = read(row.mean + k * row.mean_stride + offset, mean_end_);
          log_var[k] = read(row.log_var + k * row.log_var_stride + offset, log_var_end_);
        });
      };
      if (in_tail) {
        // The lanes beyond the row have weight 0.
        load_members(
            [&](const char* address, const char* end) { return load_before<R>(end, address, dtype_); });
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
      visit(mean, log_var, weight, !kIsSingle<Real> || ends_run(d));
    }
  }

  template <class Size, class Reduce, class Add>
  CIG_INLINE void sweep_terms(Row row, Size size, Reduce reduce, Add add) const {
    using V = Vector<float>;
    constexpr int kTile = 256;
    TermArrays<kTile> terms;
    for (int first = 0; first < channels_; first += kTile) {
      const int count = lesser(kTile, channels_ - first);
      reducer_.run(size, reduce, {row.after(int64_t{first} * element_size(dtype_)), 1, count, 0, 0},
                   reducer_.lead(), terms, 0, 0);
      for (int d = first; d < first + count; d += kStep) {
        const V weight = weights_from<Floats>(d);
        const auto term = [&](int index) {
          const float* address = terms.of[index] + (d - first);
          const V found = load<Floats>(reinterpret_cast<const char*>(address), Dtype::float32);
          return d >= tail_start_ || has_zero_weight_ ? select(weight == 0, V{}, found) : found;
        };
        add({term(0), {term(1), term(2), term(3)}}, weight, ends_run(d));
      }
    }
  }

  template <class V>
  CIG_INLINE auto sum(V x) const {
    return sum_lanes(x);
  }

  CIG_INLINE const MemberReducer& reducer() const { return reducer_; }

  CIG_INLINE bool anyone(bool flag) const { return flag; }

 private:
  template <class R>
  CIG_INLINE Twin<R> weights_from(int d) const {
    const float* weights = d >= tail_start_ ? tail_weights_ + (d - tail_start_)
                           : weights_       ? weights_ + d
                                            : nullptr;
    return weights ? load<R>(reinterpret_cast<const char*>(weights), Dtype::float32) : splat<Twin<R>>(1);
  }

  CIG_INLINE bool ends_run(int d) const {
    return weights_ || d + kStep >= tail_start_ || (d / kStep + 1) % kLongestRun == 0;
  }

  MemberReducer reducer_;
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
