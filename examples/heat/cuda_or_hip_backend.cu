#include <algorithm>

#include "backend.h"
#include "cuda_or_hip.h"

extern "C" __global__ void diffuse(const float* __restrict__ old, float* __restrict__ next, int size,
                                   float rate, Rows rows) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= rows.count_y) return;
  const size_t row = size + 2;
  const size_t plane = row * row;
  const size_t i = (blockIdx.z + rows.first_z) * plane + (y + rows.first_y) * row + x + 1;
  const float around =
      old[i - 1] + old[i + 1] + old[i - row] + old[i + row] + old[i - plane] + old[i + plane];
  next[i] = old[i] + rate * (around - 6.0F * old[i]);
}

namespace {

class GpuBackend final : public Backend {
 public:
  ~GpuBackend() override {
    for (float* field : fields_) CHECK(GPU(Free)(field));
  }

  Hardware hardware() const override {
    DeviceProperties properties{};
    CHECK(GPU(GetDeviceProperties)(&properties, 0));
    return {properties.name, kRuntime, true, static_cast<unsigned>(properties.multiProcessorCount)};
  }

  // Each runs for a few seconds. With fewer steps, the few microseconds that a wait wastes would not add up
  // to 3% of a run that takes a second or more to start.
  int default_steps(const Options& options) const override {
    if (options.tiny_kernels) return 5;
    return options.copy_per_step || options.slow_host ? 200 : 40'000;
  }

  void prepare(int size, float rate) override {
    size_ = size;
    rate_ = rate;
  }

  void allocate(int field, size_t bytes) override { CHECK(GPU(Malloc)(&fields_[field], bytes)); }

  void upload(int field, const float* from, size_t bytes) override {
    CHECK(GPU(Memcpy)(fields_[field], from, bytes, GPU(MemcpyHostToDevice)));
  }

  void download(int field, float* into, size_t bytes) override {
    CHECK(GPU(Memcpy)(into, fields_[field], bytes, GPU(MemcpyDeviceToHost)));
  }

  void begin_step(int old_field) override { old_ = old_field; }

  void launch(Rows rows) override {
    const dim3 block(64, std::min(rows.count_y, 4));
    const dim3 grid((size_ + block.x - 1) / block.x, (rows.count_y + block.y - 1) / block.y, rows.count_z);
    diffuse<<<grid, block>>>(fields_[old_], fields_[1 - old_], size_, rate_, rows);
  }

  void end_step() override { CHECK(GPU(GetLastError)()); }
  void wait() override { CHECK(GPU(DeviceSynchronize)()); }

 private:
  int size_ = 0;
  float rate_ = 0;
  float* fields_[2] = {};
  int old_ = 0;
};

}  // namespace

std::unique_ptr<Backend> open_backend() {
  require_device(1);
  return std::make_unique<GpuBackend>();
}
