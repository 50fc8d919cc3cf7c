// The score of one row: a single-precision pass, repeated in double precision where that cannot be trusted.
//
// A back end supplies a Team, the lanes that share a row or that take one row each:
//   Vector<Real>                        its lane type
//   PerRow<V>                           what holds one value for each of its rows
//   sweep<Real>(row, size, visit)       calls visit(mean[], log_var[], weight, ends_run) over the row's
//                                       channels. One of weight 0 is skipped or arrives as zeros. A run is
//                                       up to kLongestRun visits of one weight, or one in double precision.
//   sum(x)                              adds x over the lanes that share a row
//   kMaxPairedMembers                   the largest ensemble whose pairs all fit in one sweep
// and, to repeat a row:
//   anyone(flag)                        whether any team that runs in step with this one raises the flag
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

template <class Team, class Real>
using ResultOf = PerRow<Team, typename Team::template Vector<Real>>;

// Visits each channel, and calls end_run(weight) after each run. Returns 0, or NaN if a log-variance was
// beyond the limit.
template <class Real, class Team, class Size, class Visit, class EndRun>
CIG_INLINE ResultOf<Team, Real> sweep_channels(const Team& team, Row row, Size size, double resolution,
                                               Visit visit, EndRun end_run) {
  using V = typename Team::template Vector<Real>;
  using R = ResultOf<Team, Real>;
  const V limit = splat<V>(kLogVarLimit<Real>);
  V reach{};
  team.template sweep<Real>(row, size, [&](const V* mean, V* log_var, V weight, bool ends_run) {
    if (!kIsSingle<Real> && resolution > 0) {  // Beside a resolution, even a variance of 0 has a score.
      size.template each<V>([&](int k) { log_var[k] = select(log_var[k] < -limit, -limit, log_var[k]); });
    }
    const LogVariances<V> log_variances(size, log_var);
    reach = greater(reach, greater(-log_variances.lowest, log_variances.highest));
    visit(mean, log_variances, weight);
    if (ends_run) end_run(weight);
  });
  if (kIsSingle<Real> && resolution >= 1e17) return not_a_number<R>();
  return select(team.sum(greater(reach - limit, V{})) == 0, R{}, not_a_number<R>());
}

template <class R>
struct Measures {
  R novelty;
  Entropy<R> entropy;
};

template <class R>
CIG_INLINE Entropy<R> with_fault(Entropy<R> entropy, R fault) {
  return {entropy.value + Lanes<R>::widen(fault), entropy.error_bound};
}

template <class Real, class Team, class Size>
CIG_INLINE Entropy<Real> measure_entropy(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  EntropySum<V> entropy;
  const auto visit = [&](const V*, const LogVariances<V>& log_var, V weight) {
    if (resolution == 0) return entropy.add(size, log_var, weight);
    entropy.add(Pooled<V>(size, Variances<V, Size>(size, log_var, splat<V>(resolution))), log_var, weight);
  };
  const auto end_run = [&](V weight) { entropy.end_run(weight); };
  const Real fault = sweep_channels<Real>(team, row, size, resolution, visit, end_run);
  return with_fault(entropy.result(team), fault);
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures<ResultOf<Team, Real>> measure_in_one_sweep(const Team& team, Row row, Size size,
                                                               double resolution) {
  using V = typename Team::template Vector<Real>;
  EntropySum<V> entropy;
  NoveltySums<E, V, Size> sums(size);
  const auto without_resolution = [&](const V* mean, const LogVariances<V>& log_var, V weight) {
    entropy.add(size, log_var, weight);
    sums.add(size, mean, log_var, weight);
  };
  const auto with_resolution = [&](const V* mean, const LogVariances<V>& log_var, V weight) {
    const Variances<V, Size> variances(size, log_var, splat<V>(resolution));
    const Pooled<V> pooled(size, variances);
    entropy.add(pooled, log_var, weight);
    if constexpr (E == Estimator::moment) {
      sums.add(size, mean, pooled, weight);
    } else {
      sums.add(size, mean, variances, weight);
    }
  };
  const auto end_run = [&](V weight) {
    entropy.end_run(weight);
    sums.end_run(size, weight);
  };
  // Two loops: with a branch inside one, the compiler spills what the two sides share.
  const auto fault = resolution == 0
                         ? sweep_channels<Real>(team, row, size, 0, without_resolution, end_run)
                         : sweep_channels<Real>(team, row, size, resolution, with_resolution, end_run);
  return {sums.novelty(size, team) + fault, with_fault(entropy.result(team), fault)};
}

// For an ensemble with more pairs than a team has room for, and for KL where it must not cancel.
template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures<Real> measure_pair_by_pair(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  using Two = Members<2, true>;
  const Two two{2};
  Overlaps<Real, Size> overlaps(size);
  for (int i = 1; i < size.count(); ++i) {
    for (int j = 0; j < i; ++j) {
      NoveltySums<E, V, Two> sums(two);
      const auto visit = [&](const V* mean, const LogVariances<V>& log_var, V weight) {
        sums.add(two, mean, Variances<V, Two>(two, log_var, splat<V>(resolution)), weight);
      };
      const auto end_run = [&](V weight) { sums.end_run(two, weight); };
      sweep_channels<Real>(team, row.pair(j, i), two, resolution, visit, end_run);
      overlaps.add(i, j, sums.distance(1, 0, team));
    }
  }
  const Entropy<Real> entropy = measure_entropy<Real>(team, row, size, resolution);
  // The entropy is NaN beyond the limit.
  return {overlaps.novelty(size) + static_cast<Real>(entropy.value * 0), entropy};
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures<ResultOf<Team, Real>> measure(const Team& team, Row row, Size size, double resolution) {
  constexpr bool kMustNotCancel = E == Estimator::kl && !kIsSingle<Real>;
  if constexpr (E == Estimator::moment || (Size::kCapacity <= Team::kMaxPairedMembers && !kMustNotCancel)) {
    return measure_in_one_sweep<E, Real>(team, row, size, resolution);
  } else {
    return measure_pair_by_pair<E, Real>(team, row, size, resolution);
  }
}

template <Estimator E, class Team>
CIG_NOINLINE Measures<double> measure_in_double(Team team, Row row, int members, double resolution) {
  return measure<E, double>(team, row, Members<kMaxMembers>{members}, resolution);
}

template <class Team>
CIG_NOINLINE double measure_entropy_in_double(Team team, Row row, int members, double resolution) {
  return measure_entropy<double>(team, row, Members<kMaxMembers>{members}, resolution).value;
}

// What the outputs are made from, in single precision.
template <class R>
struct Reading {
  R novelty;
  R entropy;
  R margin;  // alpha - entropy
  R entropy_error;

  static CIG_INLINE Reading of(const Measures<R>& found, double alpha) {
    return {found.novelty, Lanes<R>::narrow(found.entropy.value),
            Lanes<R>::narrow(alpha - found.entropy.value), found.entropy.error_bound};
  }

  CIG_INLINE auto failed() const { return (novelty + entropy) * 0 != 0; }

  // Whether the entropy's error could move it, or a gate that is not saturated, by most of a relative 1e-4.
  CIG_INLINE auto is_doubtful() const {
    constexpr float kAllowed = 7e-5f, kClosed = -Format<float>::kExpLimit - 1, kOpen = 10;
    return (entropy_error > kAllowed * absolute(entropy)) |
           ((entropy_error > kAllowed) & (margin > kClosed) & (margin < kOpen));
  }
};

CIG_INLINE double read_alpha(const Problem& problem) {
  if (problem.alpha_float32) return *problem.alpha_float32;
  return problem.alpha_float64 ? *problem.alpha_float64 : problem.alpha;
}

template <Estimator E, class Team, class Size>
CIG_INLINE Reading<ResultOf<Team, float>> read_in_single(const Team& team, const Problem& problem, Size size,
                                                         int64_t index) {
  return Reading<ResultOf<Team, float>>::of(
      measure<E, float>(team, Row::of(problem, index), size, problem.resolution), read_alpha(problem));
}

// Repeats in double precision whatever cannot be trusted.
template <Estimator E, class Team>
CIG_INLINE Reading<float> settle(const Team& team, const Problem& problem, int64_t index,
                                 Reading<float> reading) {
  const Row row = Row::of(problem, index);
  const auto replace = [&](double novelty, double entropy) {
    reading = Reading<float>::of({static_cast<float>(novelty), {entropy, 0}}, read_alpha(problem));
  };
  // Teams in step repeat a pass together, but only those that need it keep the result.
  const bool failed = reading.failed();
  const bool doubtful = !failed && reading.is_doubtful();
  if (team.anyone(failed)) {
    const Measures<double> again = measure_in_double<E>(team, row, problem.members, problem.resolution);
    if (failed) replace(again.novelty, again.entropy.value);
  }
  if (team.anyone(doubtful)) {
    const double again = measure_entropy_in_double(team, row, problem.members, problem.resolution);
    if (doubtful) replace(reading.novelty, again);
  }
  return reading;
}

// Writes the row at `index`, and as many after it as R has further lanes.
template <class R>
CIG_INLINE void write_outputs(const Problem& problem, int64_t index, const Reading<R>& reading) {
  const R competence = problem.competence ? Lanes<R>::load(problem.competence + index) : splat<R>(1);
  const R extra = problem.extra_novelty ? Lanes<R>::load(problem.extra_novelty + index) : splat<R>(0);
  const R gate = sigmoid(reading.margin);
  Lanes<R>::store(problem.out + index, reading.novelty);
  Lanes<R>::store(problem.out + problem.rows + index, reading.entropy);
  Lanes<R>::store(problem.out + 2 * problem.rows + index, gate);
  Lanes<R>::store(problem.out + 3 * problem.rows + index, (reading.novelty + extra) * gate * competence);
}

// For a team whose lanes share the row.
template <Estimator E, class Team, class Size>
CIG_INLINE void score_row(const Team& team, const Problem& problem, Size size, int64_t index, bool write) {
  const Reading<float> reading =
      settle<E>(team, problem, index, read_in_single<E>(team, problem, size, index));
  if (write) write_outputs(problem, index, reading);
}

}  // namespace
}  // namespace cig
