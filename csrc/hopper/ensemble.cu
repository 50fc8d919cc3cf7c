// The part of the fused forward pass that needs a card: the launches.
#include "cuda/runtime.cuh"
#include "hopper/instructions.cuh"
// This includes no header for what the two above give it.
#include "hopper/block.h"

namespace cig::hopper {
namespace {

__global__ void __launch_bounds__(kThreads) pack_kernel(const __grid_constant__ Forward forward) {
  pack_chunk(forward);
}

template <class Kernel>
__global__ void __launch_bounds__(kThreads, 1) ensemble_kernel(const __grid_constant__ Fused fused) {
  extern __shared__ __align__(128) char shared[];
  run_block(Kernel{}, fused, shared);
}

struct StartOnStream {
  const Fused& fused;
  cudaStream_t stream;

  template <class Kernel>
  void operator()(Kernel) const {
    const Plan& plan = fused.forward.plan;
    check(cudaFuncSetAttribute(ensemble_kernel<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               kSharedBytes),
          "reserve shared memory");
    pack_kernel<<<dim3(plan.stream_chunks, kGroups), kThreads, 0, stream>>>(fused.forward);
    ensemble_kernel<Kernel><<<fused.blocks(), kThreads, plan.shared_bytes(fused.block_rows), stream>>>(fused);
  }
};

}  // namespace

int64_t scratch_bytes(const std::vector<int>& widths, int members) {
  return Plan::of(widths, members).scratch_bytes();
}

void score(const Ensemble& ensemble, const Problem& problem, int device, void* stream) {
  const DeviceGuard guard(device);
  int processors = 0;
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device), "count multiprocessors");
  choose_variant(problem,
                 StartOnStream{Fused::of(ensemble, problem, processors), static_cast<cudaStream_t>(stream)});
  check(cudaGetLastError(), "launch the ensemble's kernel");
}

bool runs_on(int device) { return has_code_for(device); }

}  // namespace cig::hopper
