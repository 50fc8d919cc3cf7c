#include "cpu/nearest.h"

#include <cmath>

#include "cpu/matrix.h"

namespace cig::cpu {
namespace {

// A task lays out each block of points once, for this many queries at most.
constexpr int kTaskRows = 16 * kChunkRows;
constexpr int kBlockPoints = 128;
// Most groups of this many hold no nearer point, which a few vector instructions show.
constexpr int kGroup = 32;

// What a search need not skip: the points that are present, and the columns in which they are not all zero.
struct Live {
  std::vector<int64_t> points;
  std::vector<int> columns;
  int64_t absent = 0;

  explicit Live(const Search& search) {
    std::vector<int> used(search.width);
    for (int64_t index = 0; index < search.count; ++index) {
      const float* point = search.points + index * (search.width + 1);
      if (!(point[search.width] < INFINITY)) {
        absent = index;
        continue;
      }
      points.push_back(index);
      for (size_t column = 0; column < used.size(); ++column) used[column] |= point[column] != 0;
    }
    for (int column = 0; column < search.width; ++column) {
      if (used[column]) columns.push_back(column);
    }
  }
};

// Offers `count` points to one query's sorted lists of the `rank` best.
void offer(const float* orders, const int64_t* points, int count, float* best, int64_t* found, int rank) {
  for (int first = 0; first < count; first += kGroup) {
    const float worst = best[rank - 1];
    int nearer = 0;
#pragma GCC unroll 1  // Unrolled first, it would not be vectorised.
    for (int at = 0; at < kGroup; ++at) nearer += orders[first + at] < worst;
    for (int at = first; nearer && at < std::min(first + kGroup, count); ++at) {
      int place = rank - 1;
      if (!(orders[at] < best[place])) continue;
      for (; place > 0 && orders[at] < best[place - 1]; --place) {
        best[place] = best[place - 1];
        found[place] = found[place - 1];
      }
      best[place] = orders[at];
      found[place] = points[at];
    }
  }
}

// The product of (-2 query, 1) and (point, its squared length) orders the points by their distance.
void search_rows(const Search& search, const Live& live, Multiply* multiply, int64_t begin, int rows) {
  const int columns = live.columns.size(), rank = search.rank;
  Scratch scratch;
  const Matrix queries = scratch.take(rows, columns + 1), block = scratch.take(columns + 1, kBlockPoints);
  const Matrix orders = scratch.take(kChunkRows, kBlockPoints), best = scratch.take(rows, rank);
  int64_t* found = search.found + begin * rank;
  std::fill_n(found, int64_t{rows} * rank, live.absent);
  for (int row = 0; row < rows; ++row) {
    const float* query = search.queries + (begin + row) * search.width;
    for (int at = 0; at < columns; ++at) queries[row][at] = -2 * query[live.columns[at]];
    queries[row][columns] = 1;
    std::fill_n(best[row], rank, INFINITY);
  }
  for (size_t first = 0; first < live.points.size(); first += kBlockPoints) {
    const int count = std::min<size_t>(kBlockPoints, live.points.size() - first);
    for (int index = 0; index < count; ++index) {
      const float* point = search.points + live.points[first + index] * (search.width + 1);
      for (int at = 0; at < columns; ++at) block[at][index] = point[live.columns[at]];
      block[columns][index] = point[search.width];
    }
    for (int top = 0; top < rows; top += kChunkRows) {
      const int chunk = std::min(kChunkRows, rows - top);
      multiply({chunk, count, columns + 1, queries[top], queries.stride, 1, block.data, block.stride,
                orders.data, orders.stride, Finish::store});
      for (int row = top; row < top + chunk; ++row) {
        offer(orders[row - top], &live.points[first], count, best[row], found + row * rank, rank);
      }
    }
  }
}

}  // namespace

void nearest(const Search& search, const Kernel& kernel, Threads threads) {
  const Live live(search);
  const int parts = parts_for(search.rows, live.points.size() * (live.columns.size() + 1), threads.count);
  const int64_t tasks = round_up((search.rows + kTaskRows - 1) / kTaskRows, parts);
  threads.share(tasks, [&](int64_t task) {
    const int64_t begin = search.rows * task / tasks, end = search.rows * (task + 1) / tasks;
    search_rows(search, live, kernel.multiply, begin, end - begin);
  });
}

}  // namespace cig::cpu
