// Lanes that take one row each from a block of adjacent rows. However short the rows are, no lane idles,
// nothing is summed across lanes, and the steps that finish a row run on whole vectors too.
#pragma once

#include "cpu/reduce.h"
#include "cpu/rows.h"
#include "cpu/transpose.h"
#include "math/row.h"

namespace cig {
namespace {

class BlockTeam {
  // Of each input: together about what the first-level cache holds.
  static constexpr int kTileVectors = sizeof(Block) > kCacheLine ? 128 : 256;

 public:
  template <class Real>
  using Vector = Block;
  template <class V>
  using PerRow = V;
  static constexpr int kMaxPairedMembers = kMaxMembers;
  static constexpr bool kReducesFirst = true;

  BlockTeam(const Problem& problem, const MemberReducer& reducer, int64_t first, int rows)
      : reducer_(reducer),
        rows_(rows),
        padding_(padding(problem, problem.rows - (first + rows))),
        channels_(problem.channels),
        element_size_(element_size(problem.dtype)),
        transpose_(problem.dtype == Dtype::float32 ? transpose<Dtype::float32> : transpose<Dtype::bfloat16>),
        weights_(problem.weights),
        mean_row_stride_(problem.mean.row_stride),
        log_var_row_stride_(problem.log_var.row_stride),
        mean_share_(kBlockRows * mean_row_stride_ / channels_),
        log_var_share_(kBlockRows * log_var_row_stride_ / channels_) {}

  // `row` is the block's first.
  template <class Real, class Size, class Visit>
  CIG_INLINE void sweep(Row row, Size size, Visit visit) const {
    const int members = size.count(), tile_channels = kTileVectors / members / 4 * 4;
    Block means[kTileVectors], log_vars[kTileVectors];
    for (int first = 0; first < channels_; first += tile_channels) {
      const int count = lesser(tile_channels, channels_ - first), offset = first * element_size_;
      const int padded = lesser(tile_channels, channels_ + padding_ - first);
      for (int k = 0; k < members; ++k) {
        transpose_(row.mean + k * row.mean_stride + offset, mean_row_stride_, rows_, padded, means + k,
                   members);
        transpose_(row.log_var + k * row.log_var_stride + offset, log_var_row_stride_, rows_, padded,
                   log_vars + k, members);
      }
      for (int d = first; d < first + count; ++d) {
        // A tile is read in one burst, so the next block is fetched between the arithmetic.
        fetch_share(row.mean, row.mean_stride, mean_share_, members, d);
        fetch_share(row.log_var, row.log_var_stride, log_var_share_, members, d);
        const float weight = weight_of(d);
        if (weight == 0) continue;
        visit(means + (d - first) * members, log_vars + (d - first) * members, splat<Block>(weight),
              ends_run(d));
      }
    }
  }

  // Transposes the four terms, where `sweep` would transpose every member.
  template <class Size, class Reduce, class Add>
  CIG_INLINE void sweep_terms(Row row, Size size, Reduce reduce, Add add) const {
    using Terms = TermArrays<kBlockRows * cpu::kLongestBlockRow>;
    Terms terms;
    // Rows with no gap between them are reduced as one, so that no lane idles.
    const int64_t row_size = channels_ * element_size_;
    const bool joined =
        mean_row_stride_ == row_size && log_var_row_stride_ == row_size && stretch_end(0) == channels_;
    const int pitch = joined ? channels_ : whole_registers(channels_);
    // Where arithmetic outruns memory, memory must not idle while the terms are summed. So the next block's
    // log-variances are fetched now, and its means then. Elsewhere that only adds work.
    constexpr bool kWaitsForMemory =
        CIG_LANES > 8 && std::is_same_v<Reduce, PlainMoments> && Size::kCapacity < kMaxMembers;
    Lead lead = reducer_.lead();
    if (kWaitsForMemory) lead.log_var = greater(lead.log_var, kBlockRows * log_var_row_stride_);
    // Stretches of channels leave out the registers that have no weight.
    for (int first = 0, end; first < channels_; first = end + CIG_LANES) {
      end = stretch_end(first);
      if (end == first) continue;
      const Patch patch = joined ? Patch{row, 1, rows_ * channels_, 0, 0}
                                 : Patch{row.after(first * element_size_), rows_, end - first,
                                         mean_row_stride_, log_var_row_stride_};
      reducer_.run(size, reduce, patch, lead, terms, first, pitch);
    }

    constexpr int kTile = 16;
    Block tile[kTile * Terms::kCount];
    for (int first = 0; first < channels_; first += kTile) {
      const int count = lesser(kTile, channels_ - first);
      for (int t = 0; t < Terms::kCount; ++t) {
        transpose<Dtype::float32>(reinterpret_cast<const char*>(terms.of[t] + first), pitch * sizeof(float),
                                  rows_, (count + 3) / 4 * 4, tile + t, Terms::kCount);
      }
      for (int d = first; d < first + count; ++d) {
        if (kWaitsForMemory) fetch_share(row.mean, row.mean_stride, mean_share_, size.count(), d);
        const float weight = weight_of(d);
        const Block* term = tile + (d - first) * Terms::kCount;
        if (weight != 0) add({term[0], {term[1], term[2], term[3]}}, splat<Block>(weight), ends_run(d));
      }
    }
  }

  template <class V>
  CIG_INLINE V sum(V x) const {
    return x;
  }

 private:
  // Whole quads transpose fastest, so a row is read a little past its end where the tensors go on that far.
  static int padding(const Problem& problem, int64_t rows_after) {
    const int wanted = -problem.channels & 3;
    const int64_t room = rows_after * lesser(problem.mean.row_stride, problem.log_var.row_stride);
    return room >= wanted * element_size(problem.dtype) ? wanted : 0;
  }

  // A channel's share of the next block. Members are a share apart, or their lines would evict each other.
  CIG_INLINE void fetch_share(const char* block, int64_t member_stride, int64_t share, int members,
                              int channel) const {
    for (int k = 0; k < members; ++k) {
      for (size_t line = 0; line < sizeof(Block); line += kCacheLine)
        __builtin_prefetch(block + k * member_stride + (channels_ + channel + k) * share + line);
    }
    asm volatile("");  // GCC drops a call that only prefetches.
  }

  CIG_INLINE float weight_of(int channel) const { return weights_ ? weights_[channel] : 1; }

  // The first whole register of channels, from `first` on, whose weights are all 0; or else the row's end.
  CIG_INLINE int stretch_end(int first) const {
    for (int d = first; weights_ && d + CIG_LANES <= channels_; d += CIG_LANES) {
      if (!any_lane(load_unaligned<Floats>(weights_ + d) != 0)) return d;
    }
    return channels_;
  }

  CIG_INLINE bool ends_run(int channel) const {
    const int next = channel + 1;
    return next % kLongestRun == 0 || next == channels_ || (weights_ && weights_[next] != weights_[channel]);
  }

  const MemberReducer& reducer_;
  int rows_;
  int padding_;
  int channels_;
  int element_size_;
  decltype(&transpose<Dtype::float32>) transpose_;
  const float* weights_;
  int64_t mean_row_stride_;
  int64_t log_var_row_stride_;
  // A block's bytes for each channel.
  int64_t mean_share_;
  int64_t log_var_share_;
};

}  // namespace
}  // namespace cig
