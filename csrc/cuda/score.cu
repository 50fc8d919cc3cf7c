// The part of the CUDA back end that needs a card: the launch itself.
#include "cuda/runtime.cuh"
// The threads' code uses CUDA's intrinsics, and includes no header for them.
#include "cuda/plan.h"
#include "cuda/score.h"

namespace cig {
namespace {

template <class Kernel>
__global__ void __launch_bounds__(kBlockSize, Kernel::kMinBlocks) score_kernel(const Launch launch) {
  Kernel::run_thread(launch);
}

struct StartOnStream {
  cudaStream_t stream;

  template <class Kernel>
  void operator()(Kernel, const Launch& launch, unsigned blocks) const {
    score_kernel<Kernel><<<blocks, kBlockSize, 0, stream>>>(launch);
  }
};

}  // namespace

void cuda::score(const Problem& problem, int device, void* stream) {
  const DeviceGuard guard(device);
  plan(problem, StartOnStream{static_cast<cudaStream_t>(stream)});
  check(cudaGetLastError(), "launch the score kernel");
}

bool cuda::runs_on(int device) { return has_code_for(device); }

}  // namespace cig
