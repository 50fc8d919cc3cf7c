// The score of one row: a single-precision pass, repeated in double precision where that cannot be trusted.
//
// A back end supplies a Team, the lanes that share a row:
//   Vector<Real>                        its lane type
//   sweep<Real>(row, size, visit)       calls visit(mean[], log_var[], weight) over the row's channels;
//                                       a channel of weight 0 is skipped or arrives as zeros
//   sum(x)                              adds x over the lanes
//   anyone(flag)                        whether any team that runs in step with this one raises the flag
//   kMaxPairedMembers                   the largest ensemble whose pairs all fit in one sweep
#pragma once

#include "math/sums.h"

namespace cig {
namespace {

// Where one row's members lie.
struct Row {
  const char* mean;
  const char* log_var;
  int64_t mean_stride;
  int64_t log_var_stride;

  static CIG_INLINE Row of(const Problem& problem, int64_t index) {
    return {problem.mean.data + index * problem.mean.row_stride,
            problem.log_var.data + index * problem.log_var.row_stride, problem.mean.member_stride,
            problem.log_var.member_stride};
  }

  // Two members as an ensemble of their own.
  CIG_INLINE Row pair(int first, int second) const {
    return {mean + first * mean_stride, log_var + first * log_var_stride, (second - first) * mean_stride,
            (second - first) * log_var_stride};
  }
};

// Within this |log_var|, the ratio of two variances is finite and normal.
template <class Real>
constexpr Real kLogVarLimit = kIsSingle<Real> ? 40 : 350;

// Visits each channel. Returns 0, or NaN if a log-variance was beyond the limit.
template <class Real, class Team, class Size, class Visit>
CIG_INLINE Real sweep_channels(const Team& team, Row row, Size size, double resolution, Visit visit) {
  using V = typename Team::template Vector<Real>;
  const V limit = splat<V>(kLogVarLimit<Real>);
  V reach{};
  team.template sweep<Real>(row, size, [&](const V* mean, V* log_var, V weight) {
    if (!kIsSingle<Real> && resolution > 0) {  // Beside a resolution, even a variance of 0 has a score.
      size.template each<V>([&](int k) { log_var[k] = select(log_var[k] < -limit, -limit, log_var[k]); });
    }
    reach = greater(reach, greater(-least(size, log_var), greatest(size, log_var)));
    visit(mean, static_cast<const V*>(log_var), weight);
  });
  const bool resolution_fits = !kIsSingle<Real> || resolution < 1e17;
  return team.sum(greater(reach - limit, V{})) == 0 && resolution_fits
             ? Real{0}
             : static_cast<Real>(bit_cast<float>(0x7fc00000u));
}

struct Entropy {
  double value;
  double error_bound;
};

struct Measures {
  double novelty;
  Entropy entropy;
};

template <class Real, class Team, class Size>
CIG_INLINE Entropy measure_entropy(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  EntropySum<V> entropy;
  const Real fault =
      sweep_channels<Real>(team, row, size, resolution, [&](const V*, const V* log_var, V weight) {
        if (resolution > 0) {
          const Variances<V, Size> variances(size, log_var, splat<V>(resolution));
          entropy.add_with_resolution(Pooled<V>(size, variances), variances.lowest_log_var, weight);
        } else {
          entropy.add_without_resolution(size, log_var, weight);
        }
      });
  return {entropy.value(team) + fault, entropy.error_bound(team)};
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures measure_in_one_sweep(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  constexpr bool kMoment = E == Estimator::moment;
  EntropySum<V> entropy;
  std::conditional_t<kMoment, MomentSum<V, Size>, DistanceSums<E, V, Size>> sums(size);
  const Real fault =
      sweep_channels<Real>(team, row, size, resolution, [&](const V* mean, const V* log_var, V weight) {
        if (resolution == 0) {
          entropy.add_without_resolution(size, log_var, weight);
          if constexpr (kMoment) return sums.add(size, mean, log_var, weight);
        }
        const Variances<V, Size> variances(size, log_var, splat<V>(resolution));
        if constexpr (!kMoment) sums.add(size, mean, log_var, variances, resolution > 0, weight);
        if (resolution == 0) return;
        const Pooled<V> pooled(size, variances);
        if constexpr (kMoment) sums.add(size, mean, pooled, weight);
        entropy.add_with_resolution(pooled, variances.lowest_log_var, weight);
      });
  return {sums.novelty(size, team) + fault, {entropy.value(team) + fault, entropy.error_bound(team)}};
}

// For an ensemble with more pairs than a team has room for.
template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures measure_pair_by_pair(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  using Two = Members<2, true>;
  Overlaps<Real, Size> overlaps(size);
  for (int i = 1; i < size.count(); ++i) {
    for (int j = 0; j < i; ++j) {
      DistanceSums<E, V, Two> sums(Two{2});
      sweep_channels<Real>(team, row.pair(j, i), Two{2}, resolution,
                           [&](const V* mean, const V* log_var, V weight) {
                             const Variances<V, Two> variances(Two{2}, log_var, splat<V>(resolution));
                             sums.add(Two{2}, mean, log_var, variances, resolution > 0, weight);
                           });
      overlaps.template add<E>(i, j, sums.distance(1, 0, team));
    }
  }
  const Entropy entropy = measure_entropy<Real>(team, row, size, resolution);
  return {overlaps.novelty(size) + entropy.value * 0, entropy};  // The entropy is NaN beyond the limit.
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures measure(const Team& team, Row row, Size size, double resolution) {
  if constexpr (E == Estimator::moment || Size::kCapacity <= Team::kMaxPairedMembers) {
    return measure_in_one_sweep<E, Real>(team, row, size, resolution);
  } else {
    return measure_pair_by_pair<E, Real>(team, row, size, resolution);
  }
}

template <Estimator E, class Team>
CIG_NOINLINE Measures measure_in_double(Team team, Row row, int members, double resolution) {
  return measure<E, double>(team, row, Members<kMaxMembers>{members}, resolution);
}

template <class Team>
CIG_NOINLINE Entropy measure_entropy_in_double(Team team, Row row, int members, double resolution) {
  return measure_entropy<double>(team, row, Members<kMaxMembers>{members}, resolution);
}

// Whether the entropy's error could move it, or the gate, by most of a relative 1e-4.
CIG_INLINE bool is_doubtful(Entropy entropy, double alpha) {
  constexpr double kAllowed = 7e-5;
  const double margin = alpha - entropy.value;
  const bool gate_is_saturated = margin > 10 || margin < -Format<float>::kExpLimit - 1;
  return entropy.error_bound > kAllowed * absolute(entropy.value) ||
         (entropy.error_bound > kAllowed && !gate_is_saturated);
}

CIG_INLINE double read_alpha(const Problem& problem) {
  if (problem.alpha_float32) return *problem.alpha_float32;
  return problem.alpha_float64 ? *problem.alpha_float64 : problem.alpha;
}

template <Estimator E, class Team, class Size>
CIG_INLINE void score_row(const Team& team, const Problem& problem, Size size, int64_t index, bool write) {
  const Row row = Row::of(problem, index);
  const double alpha = read_alpha(problem);
  Measures found = measure<E, float>(team, row, size, problem.resolution);

  // Teams in step repeat a pass together, but only those that need it keep the result.
  const bool overflowed = (found.novelty + found.entropy.value) * 0 != 0;
  const bool doubtful = !overflowed && is_doubtful(found.entropy, alpha);
  if (team.anyone(overflowed)) {
    const Measures again = measure_in_double<E>(team, row, size.count(), problem.resolution);
    if (overflowed) found = again;
  }
  if (team.anyone(doubtful)) {
    const Entropy again = measure_entropy_in_double(team, row, size.count(), problem.resolution);
    if (doubtful) found.entropy = again;
  }
  if (!write) return;

  const float novelty = static_cast<float>(found.novelty);
  const float gate = sigmoid(static_cast<float>(alpha - found.entropy.value));
  problem.out[index] = novelty;
  problem.out[problem.rows + index] = static_cast<float>(found.entropy.value);
  problem.out[2 * problem.rows + index] = gate;
  problem.out[3 * problem.rows + index] =
      novelty * gate * (problem.competence ? problem.competence[index] : 1);
}

}  // namespace
}  // namespace cig
