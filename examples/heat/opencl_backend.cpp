#include <array>

#include "backend.h"
#include "opencl.h"

namespace {

constexpr const char* kSource = R"(
kernel void diffuse(global const float* restrict old, global float* restrict next, int edge, float rate,
                    int first_y, int first_z) {
  const size_t row = edge, plane = row * row;
  const size_t i = (get_global_id(2) + first_z) * plane + (get_global_id(1) + first_y) * row + get_global_id(0) + 1;
  const float around = old[i - 1] + old[i + 1] + old[i - row] + old[i + row] + old[i - plane] + old[i + plane];
  next[i] = old[i] + rate * (around - 6.0f * old[i]);
})";

class OpenClBackend final : public Backend {
 public:
  ~OpenClBackend() override {
    for (cl_mem field : fields_) clReleaseMemObject(field);
    clReleaseKernel(kernel_);
    clReleaseCommandQueue(queue_);
    clReleaseContext(context_);
  }

  Hardware hardware() const override {
    return {device_.name, device_.platform, device_.is_gpu, device_.compute_units};
  }

  int default_steps(const Options& options) const override { return options.tiny_kernels ? 10 : 3000; }

  void prepare(int size, float rate) override {
    size_ = size;
    cl_int status = CL_SUCCESS;
    context_ = clCreateContext(nullptr, 1, &device_.id, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    queue_ = clCreateCommandQueue(context_, device_.id, 0, &status);
    check(status, "clCreateCommandQueue");
    kernel_ = build_kernel(context_, device_, kSource, "diffuse");
    set_argument(2, size + 2);
    set_argument(3, rate);
  }

  void allocate(int field, size_t bytes) override {
    cl_int status = CL_SUCCESS;
    fields_[field] = clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
    check(status, "clCreateBuffer");
  }

  void upload(int field, const float* from, size_t bytes) override {
    check(clEnqueueWriteBuffer(queue_, fields_[field], CL_TRUE, 0, bytes, from, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void download(int field, float* into, size_t bytes) override {
    check(clEnqueueReadBuffer(queue_, fields_[field], CL_TRUE, 0, bytes, into, 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  void begin_step(int old_field) override {
    set_argument(0, fields_[old_field]);
    set_argument(1, fields_[1 - old_field]);
  }

  void launch(Rows rows) override {
    set_argument(4, rows.first_y);
    set_argument(5, rows.first_z);
    const size_t cells[] = {size_, static_cast<size_t>(rows.count_y), static_cast<size_t>(rows.count_z)};
    check(clEnqueueNDRangeKernel(queue_, kernel_, 3, nullptr, cells, nullptr, 0, nullptr, nullptr),
          "clEnqueueNDRangeKernel");
  }

  void end_step() override { check(clFlush(queue_), "clFlush"); }
  void wait() override { check(clFinish(queue_), "clFinish"); }

 private:
  template <class Value>
  void set_argument(cl_uint index, Value value) {
    check(clSetKernelArg(kernel_, index, sizeof(Value[1]), &value), "clSetKernelArg");
  }

  Device device_ = pick_device();
  size_t size_ = 0;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_kernel kernel_ = nullptr;
  std::array<cl_mem, 2> fields_{};
};

}  // namespace

std::unique_ptr<Backend> open_backend() {
  return std::make_unique<OpenClBackend>();
}
