// Running sums over a row's channels, and the novelty and entropy that they come to.
//
// Each lane sums its own channels. A back end's `team.sum` then adds up the lanes.
#pragma once

#include "math/channel.h"
#include "problem.h"

namespace cig {
namespace {

// The members' mean entropy. It is summed in double precision, because its terms have either sign and
// because the gate turns its absolute error into a relative one.
template <class V>
struct EntropySum {
  using Wide = typename Lanes<V>::Wide;
  static constexpr double kLogTwoPiE = 2.8378770664093453;

  Wide total{};
  V roundings{};  // Bounds the error of `total`, in units of V's precision.

  CIG_INLINE void add(Wide mean_log_variance, V weight) {
    total = total + Lanes<V>::widen(weight) * (mean_log_variance + kLogTwoPiE);
  }

  template <class Size>
  CIG_INLINE void add_without_resolution(Size size, const V* log_var, V weight) {
    Wide sum = Lanes<V>::widen(log_var[0]);
    size.template others<V>([&](int k) { sum = sum + Lanes<V>::widen(log_var[k]); });
    add(sum * (1.0 / size.count()), weight);
  }

  CIG_INLINE void add_with_resolution(const Pooled<V>& pooled, V lowest_log_var, V weight) {
    const V log_variance = logarithm(pooled.variance);
    add(Lanes<V>::widen(log_variance - pooled.gap), weight);
    // The last term is for the rounding of log_var - lowest_log_var, which only the excess carries.
    roundings += weight * (4 + 2 * (absolute(log_variance) + pooled.gap) +
                           absolute(lowest_log_var) * pooled.excess * pooled.precision);
  }

  template <class Team>
  CIG_INLINE double value(const Team& team) const {
    return 0.5 * team.sum(total);
  }

  template <class Team>
  CIG_INLINE double error_bound(const Team& team) const {
    return 0.5 * (kIsSingle<V> ? 1e-7 : 1e-14) * team.sum(roundings);
  }
};

template <class V, class Size>
struct MomentSum {
  V total{};

  CIG_INLINE explicit MomentSum(Size) {}

  // `variances` is a Pooled, or the log-variances where there is no resolution.
  template <class Spreads>
  CIG_INLINE void add(Size size, const V* mean, const Spreads& variances, V weight) {
    total += weight * moment_term(size, mean, variances);
  }

  template <class Team>
  CIG_INLINE RealOf<V> novelty(Size, const Team& team) const {
    return team.sum(total) / 2;
  }
};

// -mean_i log mean_j exp(-distance_ij), gathered pair by pair.
template <class Real, class Size>
struct Overlaps {
  Real lost[Size::kCapacity];  // sum_j expm1(-distance_ij), which keeps tiny distances

  CIG_INLINE explicit Overlaps(Size size) {
    size.template each<Real>([&](int k) { lost[k] = 0; });
  }

  // A distance that overflowed becomes NaN, so the row is seen to need more range.
  static CIG_INLINE Real loss(Real distance) {
    return exp_minus_one(-lesser<Real>(Format<Real>::kExpLimit, distance)) + distance * 0;
  }

  template <Estimator E>
  CIG_INLINE void add(int i, int j, BothWays<Real> distance) {
    const Real forward = loss(distance.forward);
    lost[i] += forward;
    lost[j] += E == Estimator::kl ? loss(distance.backward) : forward;
  }

  CIG_INLINE Real novelty(Size size) const {
    Real total = 0;
    size.template each<Real>(
        [&](int k) { total -= logarithm(size.average(size.count() + lost[k]), size.average(lost[k])); });
    return size.average(total);
  }
};

// The distances between all pairs j < i of members.
template <Estimator E, class V, class Size>
struct DistanceSums {
  static constexpr int kWays = E == Estimator::kl ? 2 : 1;

  V total[Size::kCapacity * (Size::kCapacity - 1) / 2][kWays];

  static CIG_INLINE int slot(int i, int j) { return i * (i - 1) / 2 + j; }

  template <class Visit>
  static CIG_INLINE void each_pair(Size size, Visit visit) {
    size.template each<V>([&](int i) { size.template below<V>(i, [&](int j) { visit(i, j); }); });
  }

  CIG_INLINE explicit DistanceSums(Size size) {
    each_pair(size, [&](int i, int j) { total[slot(i, j)][0] = total[slot(i, j)][kWays - 1] = V{}; });
  }

  CIG_INLINE void add(Size size, const V* mean, const V* log_var, const Variances<V, Size>& variances,
                      bool has_resolution, V weight) {
    Gaussian<V> members[Size::kCapacity];
    size.template each<V>([&](int k) {
      members[k] = {mean[k], variances.excess[k], variances[k], reciprocal(variances[k]), log_var[k]};
    });
    if (E == Estimator::kl && has_resolution) {
      const V base_precision = reciprocal(variances.base);
      size.template each<V>(
          [&](int k) { members[k].log_variance = log_one_plus(variances.excess[k] * base_precision); });
    }
    each_pair(size, [&](int i, int j) {
      if constexpr (E == Estimator::kl) {
        const BothWays<V> terms = kl_terms(members[i], members[j]);
        total[slot(i, j)][0] += weight * terms.forward;
        total[slot(i, j)][1] += weight * terms.backward;
      } else {
        total[slot(i, j)][0] += weight * bhattacharyya_term(members[i], members[j]);
      }
    });
  }

  template <class Team>
  CIG_INLINE BothWays<RealOf<V>> distance(int i, int j, const Team& team) const {
    if constexpr (E == Estimator::kl) {
      return {team.sum(total[slot(i, j)][0]) / 2, team.sum(total[slot(i, j)][1]) / 2};
    } else {
      const RealOf<V> either_way = team.sum(total[slot(i, j)][0]) / 4;
      return {either_way, either_way};
    }
  }

  template <class Team>
  CIG_INLINE RealOf<V> novelty(Size size, const Team& team) const {
    Overlaps<RealOf<V>, Size> overlaps(size);
    each_pair(size, [&](int i, int j) { overlaps.template add<E>(i, j, distance(i, j, team)); });
    return overlaps.novelty(size);
  }
};

}  // namespace
}  // namespace cig
