// Running sums over a row's channels, and the novelty and entropy that they come to.
//
// Each lane sums its own channels. A back end's `team.sum` then adds up the lanes that share a row.
// Channels come in runs of one weight, each closed by `end_run`. Where there is no resolution, the sums over
// pairs take a channel's `LogVariances`.
#pragma once

#include "math/channel.h"
#include "problem.h"

namespace cig {
namespace {

// One value for each of a team's rows: a scalar where its lanes share a row.
template <class Team, class V>
using PerRow = typename Team::template PerRow<V>;

template <class R>
struct Entropy {
  typename Lanes<R>::Wide value;
  R error_bound;
};

constexpr double kLogTwoPiE = 2.8378770664093453;

// The members' mean entropy. It is summed in double precision, because its terms have either sign and
// because the gate turns its absolute error into a relative one.
template <class V>
struct EntropyTotal {
  using Wide = typename Lanes<V>::Wide;

  Wide total{};
  V roundings{};  // Bounds the error of `total`, in units of V's precision. NaN beyond kLogVarLimit.

  template <class Team>
  CIG_INLINE Entropy<PerRow<Team, V>> result(const Team& team) const {
    using R = PerRow<Team, V>;
    const R error_bound = team.sum(roundings) * static_cast<RealOf<V>>(kIsSingle<V> ? 0.5e-7 : 0.5e-14);
    return {team.sum(total) * 0.5 + Lanes<R>::widen(error_bound * 0), error_bound};
  }
};

template <class V>
CIG_INLINE V within_limit(const LogVariances<V>& log_var, V roundings) {
  return select(log_var.is_beyond_limit(), not_a_number<V>(), roundings);
}

// What the entropy needs of a channel, with no resolution and with one.
template <class V>
struct EntropyTerms {
  V first;
  V offsets;
  V roundings;
};

template <class V>
struct PooledEntropyTerms {
  V variance;
  V gap;
  V roundings;
};

template <class V, class Size>
CIG_INLINE EntropyTerms<V> entropy_terms(Size size, const LogVariances<V>& log_var) {
  // Each offset is rounded, and each of their partial sums.
  const V roundings = (0.3f * (size.count() + 1)) * log_var.range();
  return {log_var[0], log_var.offsets, within_limit(log_var, roundings)};
}

template <class V>
CIG_INLINE PooledEntropyTerms<V> entropy_terms(const Pooled<V>& pooled, const LogVariances<V>& log_var) {
  // The last term is for the roundings that only the excess carries: its own, and that of log_var - lowest.
  const V roundings = 5 + (2 + log_var.range()) * pooled.excess * pooled.precision;
  return {pooled.variance, pooled.gap, within_limit(log_var, roundings)};
}

// With no resolution.
template <class V>
struct EntropySum : EntropyTotal<V> {
  using Wide = typename Lanes<V>::Wide;

  Wide run{};  // The mean log-variances of the channels since the last `end_run`.
  int run_length = 0;

  template <class Size>
  CIG_INLINE void add(Size size, const EntropyTerms<V>& terms, V weight) {
    run += Lanes<V>::widen(terms.first) + Lanes<V>::widen(terms.offsets) * (1.0 / size.count());
    ++run_length;
    this->roundings += weight * terms.roundings;
  }

  CIG_INLINE void end_run(V weight) {
    this->total += Lanes<V>::widen(weight) * (run + run_length * kLogTwoPiE);
    run = Wide{};
    run_length = 0;
  }
};

// With a resolution. A run shares one logarithm: its variances' powers of two are counted apart, which is
// exact, and keeps the product of the rest in range.
template <class V>
struct PooledEntropySum : EntropyTotal<V> {
  Binary<V> product{V{}, splat<V>(1)};
  V gaps{};
  int run_length = 0;

  template <class Size>
  CIG_INLINE void add(Size, const PooledEntropyTerms<V>& terms, V weight) {
    const Binary<V> variance = to_binary(terms.variance);
    product = {product.n + variance.n, product.mantissa * variance.mantissa};
    gaps += terms.gap;
    ++run_length;
    this->roundings += weight * (terms.roundings + 4 * terms.gap);
  }

  CIG_INLINE void end_run(V weight) {
    using L = Lanes<V>;
    const V rest = logarithm(product.mantissa) - gaps;
    this->total +=
        L::widen(weight) * (L::widen(product.n) * kLog2 + (L::widen(rest) + run_length * kLogTwoPiE));
    product = {V{}, splat<V>(1)};
    gaps = V{};
    run_length = 0;
  }
};

// A run shares one logarithm. Four factors overflow only if each is about 4e9.
constexpr int kLongestRun = 4;

// The sum of log(1 + x) over a run, for x >= 0. It keeps their product less 1, which loses no small x.
template <class V>
struct RunOfLogs {
  V excess;

  CIG_INLINE void add(V x) { excess = excess * x + (excess + x); }

  CIG_INLINE V take() {
    const V sum = log_one_plus(excess);
    excess = V{};
    return sum;
  }
};

// All that the moment estimate and the entropy need of a channel, whatever the number of members.
template <class V>
struct MomentTerms {
  V excess;
  EntropyTerms<V> entropy;
};

template <class V>
struct PooledMomentTerms {
  V excess;
  PooledEntropyTerms<V> entropy;
};

// From a channel's members to its terms, with no resolution and with one.
struct PlainMoments {
  template <class V>
  using Terms = MomentTerms<V>;

  template <class V, class Size, class Means>
  CIG_INLINE Terms<V> operator()(Size size, Means mean, const LogVariances<V>& log_var) const {
    const EntropyTerms<V> entropy = entropy_terms(size, log_var);
    return {moment_excess(size, mean, log_var), entropy};
  }
};

struct PooledMoments {
  template <class V>
  using Terms = PooledMomentTerms<V>;

  double resolution;

  template <class V, class Size, class Means>
  CIG_INLINE Terms<V> operator()(Size size, Means mean, const LogVariances<V>& log_var) const {
    const Pooled<V> pooled(size, Variances<V, Size>(size, log_var, splat<V>(resolution)));
    return {moment_excess(size, mean, pooled), entropy_terms(pooled, log_var)};
  }
};

template <class V>
struct MomentSum {
  V total{};
  RunOfLogs<V> logs{};

  CIG_INLINE void add(const MomentTerms<V>& terms, V) { logs.add(terms.excess); }

  CIG_INLINE void add(const PooledMomentTerms<V>& terms, V weight) {
    logs.add(terms.excess);
    total += weight * terms.entropy.gap;
  }

  CIG_INLINE void end_run(V weight) { total += weight * logs.take(); }

  template <class Team>
  CIG_INLINE PerRow<Team, V> novelty(const Team& team) const {
    return team.sum(total) * 0.5f;
  }
};

template <class V>
struct BothWays {
  V forward;
  V backward;
};

// -mean_i log mean_j exp(-distance_ij), gathered pair by pair.
template <class R, class Size>
struct Overlaps {
  R lost[Size::kCapacity];  // sum_j expm1(-distance_ij), which keeps tiny distances

  CIG_INLINE explicit Overlaps(Size size) {
    size.template each<R>([&](int k) { lost[k] = R{}; });
  }

  // A distance that overflowed becomes NaN, so the row is seen to need more range.
  static CIG_INLINE R loss(R distance) {
    return exp_minus_one(-lesser(splat<R>(Format<R>::kExpLimit), distance)) + distance * 0;
  }

  CIG_INLINE void add(int i, int j, R either_way) {
    const R both = loss(either_way);
    lost[i] += both;
    lost[j] += both;
  }

  CIG_INLINE void add(int i, int j, BothWays<R> distance) {
    lost[i] += loss(distance.forward);
    lost[j] += loss(distance.backward);
  }

  CIG_INLINE R novelty(Size size) const {
    R total{};
    size.template each<R>([&](int k) {
      total += -logarithm(size.average(splat<R>(size.count()) + lost[k]), size.average(lost[k]));
    });
    return size.average(total);
  }
};

template <class Size>
constexpr int kPairs = Size::kCapacity * (Size::kCapacity - 1) / 2;

CIG_INLINE int pair_index(int i, int j) { return i * (i - 1) / 2 + j; }

// Calls visit(i, j) for j < i.
template <class V, class Size, class Visit>
CIG_INLINE void each_pair(Size size, Visit visit) {
  size.template each<V>([&](int i) { size.template below<V>(i, [&](int j) { visit(i, j); }); });
}

template <class V, class Size>
struct BhattacharyyaSums {
  V total[kPairs<Size>];
  RunOfLogs<V> logs[kPairs<Size>];

  CIG_INLINE explicit BhattacharyyaSums(Size size) {
    each_pair<V>(size, [&](int i, int j) { total[pair_index(i, j)] = logs[pair_index(i, j)].excess = V{}; });
  }

  CIG_INLINE void add(Size size, const V* mean, const LogVariances<V>& log_var, V weight) {
    add(size, mean, Variances<V, Size>(size, log_var, V{}), weight);
  }

  CIG_INLINE void add(Size size, const V* mean, const Variances<V, Size>& variances, V weight) {
    Gaussian<V> members[Size::kCapacity];
    size.template each<V>(
        [&](int k) { members[k] = {mean[k], variances.excess[k], variances[k], reciprocal(variances[k])}; });
    each_pair<V>(size, [&](int i, int j) {
      const BhattacharyyaTerms<V> terms(members[i], members[j]);
      total[pair_index(i, j)] += weight * terms.of_means;
      logs[pair_index(i, j)].add(terms.of_variances);
    });
  }

  CIG_INLINE void end_run(Size size, V weight) {
    each_pair<V>(size,
                 [&](int i, int j) { total[pair_index(i, j)] += weight * logs[pair_index(i, j)].take(); });
  }

  template <class Team>
  CIG_INLINE PerRow<Team, V> distance(int i, int j, const Team& team) const {
    return team.sum(total[pair_index(i, j)]) * 0.25f;
  }

  template <class Team>
  CIG_INLINE PerRow<Team, V> novelty(Size size, const Team& team) const {
    Overlaps<PerRow<Team, V>, Size> overlaps(size);
    each_pair<V>(size, [&](int i, int j) { overlaps.add(i, j, distance(i, j, team)); });
    return overlaps.novelty(size);
  }
};

// Every divergence goes by way of the first member, which leaves only products to do for each pair:
//   2 KL(i || j) = to_first_i + from_first_j - rise_i fall_j + (m_i - m_j)^2 / v_j
// where, for r = v / v_0: rise = r - 1, fall = 1 - 1 / r, to_first = rise - log r, from_first = log r - fall.
// That cancels if i and j are close and the first is far from both. Where it matters, novelty is NaN.
template <class V, class Size>
struct KlSums {
  BothWays<V> products[kPairs<Size>];
  V to_first[Size::kCapacity];
  V from_first[Size::kCapacity];

  CIG_INLINE explicit KlSums(Size size) {
    each_pair<V>(size, [&](int i, int j) { products[pair_index(i, j)] = BothWays<V>{}; });
    size.template each<V>([&](int k) { to_first[k] = from_first[k] = V{}; });
  }

  CIG_INLINE void add(Size size, const V* mean, const LogVariances<V>& log_var, V weight) {
    add_ratios(size, mean, exponential(-log_var[0]), weight,
               [&](int k) { return VarianceRatio<V>::from_log(log_var.offset(k)); });
  }

  CIG_INLINE void add(Size size, const V* mean, const Variances<V, Size>& variances, V weight) {
    const V precision = reciprocal(variances[0]);
    add_ratios(size, mean, precision, weight, [&](int k) {
      return VarianceRatio<V>::from_rise(variances[k] * precision,
                                         (variances.excess[k] - variances.excess[0]) * precision);
    });
  }

  CIG_INLINE void end_run(Size, V) {}

  template <class Team>
  CIG_INLINE BothWays<PerRow<Team, V>> distance(int i, int j, const Team& team) const {
    const BothWays<V>& pair = products[pair_index(i, j)];
    return {team.sum(pair.forward + (to_first[i] + from_first[j])) * 0.5f,
            team.sum(pair.backward + (to_first[j] + from_first[i])) * 0.5f};
  }

  template <class Team>
  CIG_INLINE PerRow<Team, V> novelty(Size size, const Team& team) const {
    using R = PerRow<Team, V>;
    R to[Size::kCapacity], from[Size::kCapacity];
    size.template others<V>([&](int k) {
      to[k] = team.sum(to_first[k]) * 0.5f;
      from[k] = team.sum(from_first[k]) * 0.5f;
    });
    Overlaps<R, Size> overlaps(size);
    R least_novelty{};
    each_pair<V>(size, [&](int i, int j) {
      const BothWays<R> found = distance(i, j, team);
      overlaps.add(i, j, found);
      if (j == 0) return;
      least_novelty = greater(least_novelty, greater(novelty_to_trust(found.forward, to[i] + from[j]),
                                                     novelty_to_trust(found.backward, to[j] + from[i])));
    });
    const R novelty = overlaps.novelty(size);
    return select(novelty < least_novelty, not_a_number<R>(), novelty);
  }

 private:
  // A distance errs by a few millionths of its detour through the first member. That is harmless beside a
  // distance or a novelty of a sixteenth of the detour, and between members too far apart to overlap.
  template <class R>
  static CIG_INLINE R novelty_to_trust(R distance, R detour) {
    return select(distance - detour * 1e-4f > 20, R{}, detour * 0.0625f - distance);
  }

  template <class RatioOf>
  CIG_INLINE void add_ratios(Size size, const V* mean, V first_precision, V weight, RatioOf ratio_of) {
    V rise[Size::kCapacity], weighted_fall[Size::kCapacity], weighted_precision[Size::kCapacity];
    weighted_precision[0] = weight * first_precision;
    size.template others<V>([&](int k) {
      const VarianceRatio<V> ratio = ratio_of(k);
      const V weighted_inverse = quotient(weight, ratio.value);
      rise[k] = ratio.rise;
      weighted_fall[k] = ratio.rise * weighted_inverse;
      weighted_precision[k] = first_precision * weighted_inverse;
      to_first[k] += weight * ratio.remainder;
      from_first[k] = from_first[k] + ratio.log * weighted_fall[k] - ratio.remainder * weighted_inverse;
    });
    each_pair<V>(size, [&](int i, int j) {
      BothWays<V> pair = products[pair_index(i, j)];
      const V offset = mean[i] - mean[j];
      pair.forward += offset * offset * weighted_precision[j];
      pair.backward += offset * offset * weighted_precision[i];
      if (j > 0) {
        pair.forward = pair.forward - rise[i] * weighted_fall[j];
        pair.backward = pair.backward - rise[j] * weighted_fall[i];
      }
      products[pair_index(i, j)] = pair;
    });
  }
};

template <Estimator E, class V, class Size>
using PairSums = std::conditional_t<E == Estimator::kl, KlSums<V, Size>, BhattacharyyaSums<V, Size>>;

}  // namespace
}  // namespace cig
