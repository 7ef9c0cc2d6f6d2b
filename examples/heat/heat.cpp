// The heat equation on a cube, by explicit steps in OpenCL. As it stands it keeps the device busy. Each
// switch plants one fault that real codes have, and none changes the result.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <gpuwhy/gpuwhy.hpp>
#include <numbers>
#include <string_view>
#include <vector>

#include "opencl.h"

namespace {

constexpr const char* kUsage = R"(usage: heat [--size N] [--steps N] [FAULT...]
  --size N           cells along each edge, from 8 to 1024
  --steps N          time steps
Faults:
  --sync-per-launch  wait for the device after every launch
  --copy-per-step    move the field to the host and back at every step
  --tiny-kernels     launch a kernel for each row of cells
  --slow-host        stop now and then for diagnostics on the host
)";

constexpr float kRate = 0.125F;  // diffusivity * dt / dx^2; stable up to 1/6

// The field has a border one cell thick that stays at 0.
constexpr const char* kSource = R"(
kernel void diffuse(global const float* restrict old, global float* restrict next, int edge, float rate,
                    int first_y, int first_z) {
  const size_t row = edge, plane = row * row;
  const size_t i = (get_global_id(2) + first_z) * plane + (get_global_id(1) + first_y) * row + get_global_id(0) + 1;
  const float around = old[i - 1] + old[i + 1] + old[i - row] + old[i + row] + old[i - plane] + old[i + plane];
  next[i] = old[i] + rate * (around - 6.0f * old[i]);
})";

struct Options {
  int size = 0;  // 0 until a default has been chosen for the device
  int steps = 0;
  bool sync_per_launch = false;
  bool copy_per_step = false;
  bool tiny_kernels = false;
  bool slow_host = false;
};

[[noreturn]] void show_usage(int status) {
  std::fputs(kUsage, status == 0 ? stdout : stderr);
  std::exit(status);
}

Options parse_options(int argc, char** argv) {
  Options options;
  for (int index = 1; index < argc; ++index) {
    const std::string_view word = argv[index];
    const auto number = [&](long least, long most) {
      char* end = nullptr;
      const long value = ++index < argc ? std::strtol(argv[index], &end, 10) : 0;
      if (value < least || value > most || end == nullptr || *end != '\0') show_usage(2);
      return static_cast<int>(value);
    };
    if (word == "--size") {
      options.size = number(8, 1024);
    } else if (word == "--steps") {
      options.steps = number(1, 1'000'000'000);
    } else if (word == "--sync-per-launch") {
      options.sync_per_launch = true;
    } else if (word == "--copy-per-step") {
      options.copy_per_step = true;
    } else if (word == "--tiny-kernels") {
      options.tiny_kernels = true;
    } else if (word == "--slow-host") {
      options.slow_host = true;
    } else {
      show_usage(word == "--help" ? 0 : 2);
    }
  }
  return options;
}

// Large enough that a step takes several times as long as its launch.
int default_size(const Device& device) {
  const double cells_per_unit = device.is_gpu ? 65536 : 131072;
  return 16 * std::clamp(static_cast<int>(std::lround(std::cbrt(cells_per_unit * device.compute_units) / 16)),
                         4, 16);
}

// A half sine wave along each axis keeps its shape and only decays, so the exact result is known.
class Wave {
 public:
  explicit Wave(int size) : edge_(size + 2), angle_(std::numbers::pi / (size + 1)) {}

  std::vector<float> at_step(int step) const {
    const double height = std::pow(1 - 6 * kRate * (1 - std::cos(angle_)), step);
    std::vector<double> profile(edge_);
    for (size_t i = 1; i + 1 < edge_; ++i) profile[i] = std::sin(angle_ * static_cast<double>(i));
    std::vector<float> field;
    field.reserve(edge_ * edge_ * edge_);
    for (const double z : profile) {
      for (const double y : profile) {
        for (const double x : profile) field.push_back(static_cast<float>(height * x * y * z));
      }
    }
    return field;
  }

 private:
  size_t edge_;
  double angle_;
};

class Solver {
 public:
  Solver(const Device& device, const Options& options, std::vector<float>& field)
      : options_(options), field_(field) {
    const gpuwhy::Region region("setup");
    cl_int status = CL_SUCCESS;
    context_ = clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    queue_ = clCreateCommandQueue(context_, device.id, 0, &status);
    check(status, "clCreateCommandQueue");
    kernel_ = build_kernel(context_, device, kSource, "diffuse");
    for (cl_mem* buffer : {&old_, &next_}) {
      *buffer = clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes(), nullptr, &status);
      check(status, "clCreateBuffer");
      upload(*buffer);
    }
    set_argument(2, options.size + 2);
    set_argument(3, kRate);
  }
  Solver(const Solver&) = delete;

  ~Solver() {
    clReleaseMemObject(old_);
    clReleaseMemObject(next_);
    clReleaseKernel(kernel_);
    clReleaseCommandQueue(queue_);
    clReleaseContext(context_);
  }

  void solve() {
    constexpr int kStepsPerBatch = 500;
    const gpuwhy::Region region("solve");
    for (int done = 1; done <= options_.steps; ++done) {
      step();
      if (options_.copy_per_step) {
        download();
        upload(old_);
      }
      if (options_.slow_host && done % 50 == 0) run_diagnostics();
      // Rarely enough to cost nothing, and it keeps the queue's memory bounded.
      if (done % kStepsPerBatch == 0) check(clFinish(queue_), "clFinish");
    }
    download();
  }

 private:
  size_t bytes() const { return field_.size() * sizeof(float); }

  template <class Value>
  void set_argument(cl_uint index, Value value) {
    check(clSetKernelArg(kernel_, index, sizeof(Value[1]), &value), "clSetKernelArg");
  }

  void upload(cl_mem buffer) {
    check(clEnqueueWriteBuffer(queue_, buffer, CL_TRUE, 0, bytes(), field_.data(), 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void download() {
    check(clEnqueueReadBuffer(queue_, old_, CL_TRUE, 0, bytes(), field_.data(), 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  void launch(int first_y, int first_z, size_t rows, size_t planes) {
    set_argument(4, first_y);
    set_argument(5, first_z);
    const size_t cells[] = {static_cast<size_t>(options_.size), rows, planes};
    check(clEnqueueNDRangeKernel(queue_, kernel_, 3, nullptr, cells, nullptr, 0, nullptr, nullptr),
          "clEnqueueNDRangeKernel");
    if (options_.sync_per_launch) check(clFinish(queue_), "clFinish");
  }

  void step() {
    const gpuwhy::Region region("step");
    set_argument(0, old_);
    set_argument(1, next_);
    if (options_.tiny_kernels) {
      for (int z = 1; z <= options_.size; ++z) {
        for (int y = 1; y <= options_.size; ++y) launch(y, z, 1, 1);
      }
    } else {
      launch(1, 1, options_.size, options_.size);
    }
    check(clFlush(queue_), "clFlush");
    std::swap(old_, next_);
  }

  // A median by a full sort, on one core, while the device has nothing to do.
  void run_diagnostics() {
    download();
    const gpuwhy::Region region("diagnostics");
    std::sort(field_.begin(), field_.end());
    median_ = field_[field_.size() / 2];
  }

  const Options& options_;
  std::vector<float>& field_;
  cl_context context_;
  cl_command_queue queue_;
  cl_kernel kernel_;
  cl_mem old_ = nullptr;
  cl_mem next_ = nullptr;
  float median_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  Options options = parse_options(argc, argv);
  const Device device = pick_device();
  if (options.size == 0) options.size = default_size(device);
  if (options.steps == 0) options.steps = options.tiny_kernels ? 10 : 3000;
  std::printf("heat: %d^3 cells, %d steps, on %s (%s, %s)\n", options.size, options.steps,
              device.name.c_str(), device.is_gpu ? "a GPU" : "not a GPU", device.platform.c_str());
  std::fflush(stdout);

  const Wave wave(options.size);
  std::vector<float> field = wave.at_step(0);
  Solver solver(device, options, field);
  const auto start = std::chrono::steady_clock::now();
  solver.solve();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const std::vector<float> exact = wave.at_step(options.steps);
  float error = 0;
  for (size_t i = 0; i < field.size(); ++i) {
    error = std::isnan(field[i]) ? INFINITY : std::max(error, std::abs(field[i] - exact[i]));
  }
  const bool right = error < 1e-3F;
  std::printf("heat: solved in %.3f s; largest error %.1e, %s\n", seconds.count(), error,
              right ? "PASS" : "FAIL");
  return right ? 0 : 1;
}
