// Runs the score kernel's own source on the host.
#include "cuda_on_host.h"
// This needs the built-ins above.
#include "cuda/plan.h"

// The card is tiny, so that small batches reach every geometry and need several grids.
extern "C" bool score(const cig::Problem* problem) {
  bool in_step = true;
  const auto run_grid = [&](auto kernel, const cig::Launch& launch, unsigned blocks) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      in_step &= run_threads(cig::kBlockSize, [&] { kernel.run_thread(launch); });
    }
  };
  cig::plan(*problem, run_grid, cig::Card{2, 64});
  return in_step;
}
