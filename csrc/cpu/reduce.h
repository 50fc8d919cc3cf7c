// Reduces each channel's members to the four terms that the moment estimate needs of it.
//
// That is the same work for every element, so it runs on the inputs as they lie, whichever lanes then sum the
// terms.
#pragma once

#include "cpu/load.h"
#include "math/row.h"

namespace cig {
namespace {

// The terms of up to `Elements` elements, one array for each.
template <int Elements>
struct TermArrays {
  static constexpr int kCount = 4;
  static constexpr int kPitch = Elements + kLaneCount<Twin<Floats>>;  // Whole registers overrun the end.

  alignas(Floats) float of[kCount][kPitch];
};

// Some channels of adjacent rows.
struct Patch {
  Row start;
  int rows;
  int channels;
  int64_t mean_row_stride;
  int64_t log_var_row_stride;
};

// The same lanes of each member, read where they are used: ahead of that they would spill.
template <class V>
struct MemberLanes {
  const char* address;
  int64_t stride;

  CIG_INLINE V operator[](int k) const { return load_unaligned<V>(address + k * stride); }
};

// How many bytes ahead of each input to prefetch.
struct Lead {
  int64_t mean;
  int64_t log_var;
};

template <class V, int Pitch, class Size, class Reduce>
CIG_INLINE void reduce_lanes(Size size, Reduce reduce, Row row, Lead lead, int d, float* out) {
  row = row.after(d * sizeof(float));
  V log_var[Size::kCapacity];
  size.template each<V>([&](int k) {
    log_var[k] = load_unaligned<V>(row.log_var + k * row.log_var_stride);
    // Members are fetched a line apart, or their lines would evict each other.
    for (size_t line = 0; line < sizeof(V); line += kCacheLine) {
      __builtin_prefetch(row.mean + lead.mean + k * (row.mean_stride + kCacheLine) + line);
      __builtin_prefetch(row.log_var + lead.log_var + k * (row.log_var_stride + kCacheLine) + line);
    }
  });
  const auto terms = reduce(size, MemberLanes<V>{row.mean, row.mean_stride}, LogVariances<V>(size, log_var));
  const auto& [level, correction, roundings] = terms.entropy;
  store(out + d, terms.excess);
  store(out + d + Pitch, level);
  store(out + d + 2 * Pitch, correction);
  store(out + d + 3 * Pitch, roundings);
}

// Reads and writes whole registers of float32.
template <int Pitch, class Size, class Reduce>
__attribute__((flatten)) CIG_NOINLINE void reduce_registers(Size size, Reduce reduce, const Patch& given,
                                                            Lead lead, float* __restrict out,
                                                            int out_row_stride) {
  Patch patch = given;
  for (int r = 0; r < patch.rows; ++r, out += out_row_stride) {
    int d = 0;
    // Two registers hide each other's latency. Only the unrolled plain formula is faster with one: two spill.
    if constexpr (Size::kCapacity == kMaxMembers || !std::is_same_v<Reduce, PlainMoments>) {
      for (; d + CIG_LANES < patch.channels; d += 2 * CIG_LANES)
        reduce_lanes<Twin<Floats>, Pitch>(size, reduce, patch.start, lead, d, out);
    }
    for (; d < patch.channels; d += CIG_LANES)
      reduce_lanes<Floats, Pitch>(size, reduce, patch.start, lead, d, out);
    patch.start.mean += patch.mean_row_stride;
    patch.start.log_var += patch.log_var_row_stride;
  }
}

// Feeds that loop, through a copy where the input is bfloat16 or a register would cross its end.
class MemberReducer {
 public:
  explicit MemberReducer(const Problem& problem)
      : dtype_(problem.dtype),
        members_(problem.members),
        mean_end_(end_of(problem.mean, problem)),
        log_var_end_(end_of(problem.log_var, problem)),
        lead_{lead_of(problem.mean, problem), lead_of(problem.log_var, problem)} {}

  // Enough to keep up with a steady pass.
  CIG_INLINE Lead lead() const { return lead_; }

  // Puts the terms of the patch's rows `row_stride` apart, from `first` on. What follows a row may be
  // overwritten, up to a whole number of registers.
  template <class Size, class Reduce, int Elements>
  CIG_INLINE void run(Size size, Reduce reduce, const Patch& patch, Lead lead, TermArrays<Elements>& terms,
                      int first, int row_stride) const {
    constexpr int kPitch = TermArrays<Elements>::kPitch;
    float* out = terms.of[0] + first;
    const int direct = direct_rows(patch);
    if (direct > 0) {
      reduce_registers<kPitch>(
          size, reduce,
          {patch.start, direct, patch.channels, patch.mean_row_stride, patch.log_var_row_stride}, lead, out,
          row_stride);
    }
    float means[Size::kCapacity][kStrip], log_vars[Size::kCapacity][kStrip];
    const Row copy{reinterpret_cast<char*>(means), reinterpret_cast<char*>(log_vars), sizeof *means,
                   sizeof *log_vars};
    for (int r = direct; r < patch.rows; ++r) {
      for (int d = 0; d < patch.channels; d += kStrip) {
        const int count = lesser(kStrip, patch.channels - d), offset = d * element_size(dtype_);
        convert(patch.start.mean + r * patch.mean_row_stride + offset, patch.start.mean_stride, mean_end_,
                lead.mean, count, means);
        convert(patch.start.log_var + r * patch.log_var_row_stride + offset, patch.start.log_var_stride,
                log_var_end_, lead.log_var, count, log_vars);
        reduce_registers<kPitch>(size, reduce, {copy, 1, count, 0, 0}, Lead{}, out + r * row_stride + d, 0);
      }
    }
  }

 private:
  static constexpr int kStrip = 128;

  // Whole rows, unless they are long. It is short, because the rows further on may go to another thread.
  static int64_t lead_of(const Input& input, const Problem& problem) {
    constexpr int kBytes = CIG_LANES > 8 ? 1024 : 512;
    const int64_t row_size = int64_t{problem.channels} * element_size(problem.dtype);
    return row_size > kBytes ? kBytes : (kBytes / row_size + 1) * input.row_stride;
  }

  // How many rows need no copy: they are float32, and their last register ends within the tensors.
  CIG_INLINE int direct_rows(const Patch& patch) const {
    if (dtype_ != Dtype::float32) return 0;
    const int64_t row_size = whole_registers(patch.channels) * sizeof(float);
    const int64_t mean_room =
        mean_end_ - (patch.start.mean + (members_ - 1) * patch.start.mean_stride) - row_size;
    const int64_t log_var_room =
        log_var_end_ - (patch.start.log_var + (members_ - 1) * patch.start.log_var_stride) - row_size;
    int last = patch.rows - 1;
    while (last >= 0 &&
           (last * patch.mean_row_stride > mean_room || last * patch.log_var_row_stride > log_var_room))
      --last;
    return last + 1;
  }

  CIG_NOINLINE void convert(const char* address, int64_t member_stride, const char* end, int64_t lead,
                            int count, float (*out)[kStrip]) const {
    const Dtype dtype = dtype_;
    for (int k = 0; k < members_; ++k, address += member_stride) {
      for (int d = 0; d < count; d += kLaneCount<Twin<Floats>>) {
        const char* first = address + d * element_size(dtype);
        __builtin_prefetch(first + lead);
        store(out[k] + d, load_before<Floats>(end, first, dtype));
      }
    }
  }

  Dtype dtype_;
  int members_;
  const char* mean_end_;
  const char* log_var_end_;
  Lead lead_;
};

}  // namespace
}  // namespace cig
