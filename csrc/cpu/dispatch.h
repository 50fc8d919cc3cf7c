// Which instruction sets there are, and how work is shared among threads.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "cpu/product.h"
#include "cpu/rows.h"

namespace cig::cpu {

struct Kernel {
  std::string name;
  ScoreRows* score_rows;
  Multiply* multiply;
  bool usable;  // On this processor.
};

// Every kernel built, fastest first.
const std::vector<Kernel>& kernels();

const Kernel& find_kernel(const std::string& name);

// OpenMP's GOMP_parallel: runs work(data) on each of `threads` threads and waits for them.
using RunParallel = void(void (*work)(void*), void* data, unsigned threads, unsigned flags);

struct Threads {
  int count;
  RunParallel* run_parallel;  // Not called when `count` is 1.

  // Calls task(0) to task(tasks - 1), each on whichever thread is free. A task must not throw.
  template <class Task>
  void share(int64_t tasks, const Task& task) const {
    std::atomic<int64_t> next{0};
    auto work = [&] {
      for (int64_t index; (index = next++) < tasks;) task(index);
    };
    // All of the threads or one: OpenMP ends and restarts workers when a team's size changes.
    if (count == 1 || tasks <= 1) return work();
    run_parallel([](void* data) { (*static_cast<decltype(work)*>(data))(); }, &work, count, 0);
  }
};

}  // namespace cig::cpu
