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
//   kReducesFirst                       whether, in single precision, it also has:
//   sweep_terms(row, size, reduce, add) calls add(terms, weight, ends_run) over the channels. To get the
//   terms,
//                                       it may give `reduce` any elements in any lanes.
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

  // Its channels from so many bytes on.
  CIG_INLINE Row after(int64_t bytes) const {
    return {mean + bytes, log_var + bytes, mean_stride, log_var_stride};
  }

  // Two members as an ensemble of their own.
  CIG_INLINE Row pair(int first, int second) const {
    return {mean + first * mean_stride, log_var + first * log_var_stride, (second - first) * mean_stride,
            (second - first) * log_var_stride};
  }
};

template <class Team, class Real>
using ResultOf = PerRow<Team, typename Team::template Vector<Real>>;

// Calls visit(mean[], log_variances, weight, ends_run) over the channels.
template <class Real, class Team, class Size, class Visit>
CIG_INLINE void sweep_channels(const Team& team, Row row, Size size, double resolution, Visit visit) {
  using V = typename Team::template Vector<Real>;
  team.template sweep<Real>(row, size, [&](const V* mean, V* log_var, V weight, bool ends_run) {
    if (!kIsSingle<Real> && resolution > 0) {  // Beside a resolution, even a variance of 0 has a score.
      const V least = splat<V>(-kLogVarLimit<Real>);
      size.template each<V>([&](int k) { log_var[k] = select(log_var[k] < least, least, log_var[k]); });
    }
    visit(mean, LogVariances<V>(size, log_var), weight, ends_run);
  });
}

// The same in two steps, where reduce(size, mean[], log_variances) leaves only a few terms of each channel.
template <class Real, class Team, class Size, class Reduce, class Add>
CIG_INLINE void sweep_terms(const Team& team, Row row, Size size, double resolution, Reduce reduce, Add add) {
  using V = typename Team::template Vector<Real>;
  if constexpr (Team::kReducesFirst && kIsSingle<Real>) {
    team.sweep_terms(row, size, reduce, add);
  } else {
    sweep_channels<Real>(team, row, size, resolution,
                         [&](const V* mean, const LogVariances<V>& log_var, V weight, bool ends_run) {
                           add(reduce(size, mean, log_var), weight, ends_run);
                         });
  }
}

template <class R>
struct Measures {
  R novelty;
  Entropy<R> entropy;
};

template <class Real, class Team, class Size>
CIG_INLINE Entropy<Real> measure_entropy(const Team& team, Row row, Size size, double resolution) {
  using V = typename Team::template Vector<Real>;
  const auto sum = [&](auto entropy, auto terms_of) {
    sweep_channels<Real>(team, row, size, resolution,
                         [&](const V*, const LogVariances<V>& log_var, V weight, bool ends_run) {
                           entropy.add(size, terms_of(log_var), weight);
                           if (ends_run) entropy.end_run(weight);
                         });
    return entropy.result(team);
  };
  if (resolution == 0) {
    return sum(EntropySum<V>{}, [&](const LogVariances<V>& log_var) { return entropy_terms(size, log_var); });
  }
  return sum(PooledEntropySum<V>{}, [&](const LogVariances<V>& log_var) {
    const Pooled<V> pooled(size, Variances<V, Size>(size, log_var, splat<V>(resolution)));
    return entropy_terms(pooled, log_var);
  });
}

// Here and below there are two loops: with a branch inside one, the compiler spills what the two sides share.
template <class Real, class Team, class Size>
CIG_INLINE Measures<ResultOf<Team, Real>> measure_moments(const Team& team, Row row, Size size,
                                                          double resolution) {
  using V = typename Team::template Vector<Real>;
  const auto sum = [&](auto entropy, auto reduce) -> Measures<ResultOf<Team, Real>> {
    using Terms = typename decltype(reduce)::template Terms<V>;
    MomentSum<V> moments;
    sweep_terms<Real>(team, row, size, resolution, reduce, [&](const Terms& terms, V weight, bool ends_run) {
      entropy.add(size, terms.entropy, weight);
      moments.add(terms, weight);
      if (!ends_run) return;
      entropy.end_run(weight);
      moments.end_run(weight);
    });
    return {moments.novelty(team), entropy.result(team)};
  };
  return resolution == 0 ? sum(EntropySum<V>{}, PlainMoments{})
                         : sum(PooledEntropySum<V>{}, PooledMoments{resolution});
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures<ResultOf<Team, Real>> measure_all_pairs(const Team& team, Row row, Size size,
                                                            double resolution) {
  using V = typename Team::template Vector<Real>;
  PairSums<E, V, Size> sums(size);
  const auto sum = [&](auto entropy, auto add) {
    sweep_channels<Real>(team, row, size, resolution,
                         [&](const V* mean, const LogVariances<V>& log_var, V weight, bool ends_run) {
                           add(entropy, mean, log_var, weight);
                           if (!ends_run) return;
                           entropy.end_run(weight);
                           sums.end_run(size, weight);
                         });
    return entropy.result(team);
  };
  const auto without_resolution = [&](EntropySum<V>& entropy, const V* mean, const LogVariances<V>& log_var,
                                      V weight) {
    entropy.add(size, entropy_terms(size, log_var), weight);
    sums.add(size, mean, log_var, weight);
  };
  const auto with_resolution = [&](PooledEntropySum<V>& entropy, const V* mean,
                                   const LogVariances<V>& log_var, V weight) {
    const Variances<V, Size> variances(size, log_var, splat<V>(resolution));
    entropy.add(size, entropy_terms(Pooled<V>(size, variances), log_var), weight);
    sums.add(size, mean, variances, weight);
  };
  const auto entropy = resolution == 0 ? sum(EntropySum<V>{}, without_resolution)
                                       : sum(PooledEntropySum<V>{}, with_resolution);
  return {sums.novelty(size, team), entropy};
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
      PairSums<E, V, Two> sums(two);
      const auto visit = [&](const V* mean, const LogVariances<V>& log_var, V weight, bool ends_run) {
        sums.add(two, mean, Variances<V, Two>(two, log_var, splat<V>(resolution)), weight);
        if (ends_run) sums.end_run(two, weight);
      };
      sweep_channels<Real>(team, row.pair(j, i), two, resolution, visit);
      overlaps.add(i, j, sums.distance(1, 0, team));
    }
  }
  return {overlaps.novelty(size), measure_entropy<Real>(team, row, size, resolution)};
}

template <Estimator E, class Real, class Team, class Size>
CIG_INLINE Measures<ResultOf<Team, Real>> measure(const Team& team, Row row, Size size, double resolution) {
  using R = ResultOf<Team, Real>;
  constexpr bool kMustNotCancel = E == Estimator::kl && !kIsSingle<Real>;
  Measures<R> found;
  if constexpr (E == Estimator::moment) {
    found = measure_moments<Real>(team, row, size, resolution);
  } else if constexpr (Size::kCapacity <= Team::kMaxPairedMembers && !kMustNotCancel) {
    found = measure_all_pairs<E, Real>(team, row, size, resolution);
  } else {
    found = measure_pair_by_pair<E, Real>(team, row, size, resolution);
  }
  // The error bound is NaN where a log-variance was beyond the limit.
  const bool too_coarse = kIsSingle<Real> && resolution >= 1e17;
  found.novelty += too_coarse ? not_a_number<R>() : found.entropy.error_bound * 0;
  return found;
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
