#include "cpu/scatter.h"

#include "cpu/matrix.h"

namespace cig::cpu {
namespace {

// Products are summed in single precision over this many rows, and in double precision beyond.
constexpr int kSingleRows = 4 * kChunkRows;
// The triangle is covered in strips. Narrower ones would leave AVX-512 waiting on too few sums.
constexpr int kStripColumns = 2 * kTileColumns;

// Adds to the upper triangle of `total`.
void add_rows(const Cloud& cloud, Multiply* multiply, int block, int64_t begin, int64_t end, double* total) {
  const int width = cloud.width;
  const double* mean = cloud.mean + block * width;
  Scratch scratch;
  // Transposed, the rows are read in whole tiles.
  const Matrix centred = scratch.take(kSingleRows, width + kTileRows), sums = scratch.take(width, width);
  for (int64_t next = begin; next < end;) {
    int rows = 0;
    for (; next < end && rows < kSingleRows; ++next) {
      if (!cloud.valid[next]) continue;
      const float* values = cloud.values + (next * cloud.blocks + block) * width;
      for (int at = 0; at < width; ++at) centred[rows][at] = values[at] - mean[at];
      ++rows;
    }
    for (int first = 0; first < width; first += kStripColumns) {
      const int columns = std::min(kStripColumns, width - first);
      multiply({first + columns, columns, rows, centred.data, 1, centred.stride, centred.data + first,
                centred.stride, sums.data + first, sums.stride, Finish::store});
    }
    for (int row = 0; row < width; ++row) {
      for (int at = row; at < width; ++at) total[row * width + at] += sums[row][at];
    }
  }
}

void find_mean(const Cloud& cloud) {
  const int64_t size = int64_t{cloud.blocks} * cloud.width;
  for (int64_t row = 0; row < cloud.rows; ++row) {
    if (!cloud.valid[row]) continue;
    for (int64_t at = 0; at < size; ++at) cloud.mean[at] += cloud.values[row * size + at];
  }
  const int64_t count = std::count(cloud.valid, cloud.valid + cloud.rows, true);
  for (int64_t at = 0; at < size; ++at) cloud.mean[at] /= std::max<int64_t>(count, 1);
}

}  // namespace

void scatter(const Cloud& cloud, const Kernel& kernel, Threads threads) {
  find_mean(cloud);
  const int64_t width = cloud.width, size = width * width;
  const int parts = parts_for(cloud.rows, size / 2, (threads.count + cloud.blocks - 1) / cloud.blocks);
  std::vector<double> totals(size * cloud.blocks * parts);
  threads.share(cloud.blocks * parts, [&](int64_t task) {
    const int64_t part = task % parts, begin = cloud.rows * part / parts,
                  end = cloud.rows * (part + 1) / parts;
    add_rows(cloud, kernel.multiply, task / parts, begin, end, &totals[task * size]);
  });
  for (int task = 0; task < cloud.blocks * parts; ++task) {
    double* matrix = cloud.scatter + task / parts * size;
    for (int64_t row = 0; row < width; ++row) {
      for (int64_t at = row; at < width; ++at) {
        matrix[at * width + row] = matrix[row * width + at] += totals[task * size + row * width + at];
      }
    }
  }
}

}  // namespace cig::cpu
