// What the solver needs of a GPU runtime. Each heat program links one implementation. Any failure ends the
// program with a message.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

struct Options {
  int size = 0;  // 0 until a default has been chosen for the device
  int steps = 0;
  bool sync_per_launch = false;
  bool copy_per_step = false;
  bool tiny_kernels = false;
  bool slow_host = false;
};

struct Hardware {
  std::string name;
  std::string platform;
  bool is_gpu = false;
  unsigned compute_units = 1;
};

// The cells that one launch covers: whole rows, in a box.
struct Rows {
  int first_y;
  int first_z;
  int count_y;
  int count_z;
};

// The device holds two fields, 0 and 1, each with a border one cell thick that stays at 0.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Hardware hardware() const = 0;
  virtual int default_steps(const Options& options) const = 0;

  virtual void prepare(int size, float rate) = 0;
  virtual void allocate(int field, size_t bytes) = 0;
  // These two block.
  virtual void upload(int field, const float* from, size_t bytes) = 0;
  virtual void download(int field, float* into, size_t bytes) = 0;

  // A step reads `old_field` and writes the other.
  virtual void begin_step(int old_field) = 0;
  virtual void launch(Rows rows) = 0;
  virtual void end_step() = 0;
  virtual void wait() = 0;
};

std::unique_ptr<Backend> open_backend();
