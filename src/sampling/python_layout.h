#pragma once

#include <optional>

#include "sampling/memory.h"
#include "symbols/module.h"

namespace gpuwhy::sampling {

// Where one build of CPython keeps what leads from its runtime to a thread's source lines. All are byte
// offsets, named after the structure that they are in; kAbsent where that version has no such field.
struct PythonLayout {
  static constexpr uint64_t kAbsent = UINT64_MAX;

  int minor = 0;
  uint64_t runtime_interpreters = 0;
  uint64_t interpreter_next = 0;
  uint64_t interpreter_threads = 0;
  uint64_t thread_next = 8;
  uint64_t thread_pthread = 0;
  uint64_t thread_tid = kAbsent;
  uint64_t thread_frame = 0;
  uint64_t cframe_frame = kAbsent;  // where `thread_frame` leads to a _PyCFrame first
  uint64_t frame_previous = 0;
  uint64_t frame_code = 0;
  uint64_t frame_instruction = 0;  // an index before 3.11, and then a pointer
  uint64_t frame_owner = kAbsent;
  uint64_t frame_copy = kAbsent;  // without the GIL, each thread runs its own copy of the instructions
  uint64_t code_copies = kAbsent;
  uint64_t code_file = 0;
  uint64_t code_name = 0;
  uint64_t code_lines = 0;
  uint64_t code_first_line = 0;
  uint64_t code_instructions = 0;
  uint64_t object_type = 8;
  uint64_t object_size = 16;
  uint64_t bytes_data = 32;
  uint64_t text_state = 32;
  uint64_t text_ascii_data = 48;
  uint64_t text_other_data = 72;
  int text_kind_bit = 2;
};

// Nothing for a version that we do not know. `runtime` is the address of _PyRuntime in the process.
std::optional<PythonLayout> python_layout(const symbols::Module& interpreter, uint64_t bias, uint64_t runtime,
                                          Memory& memory);

// The line of the instruction at `index`, by a code object's table; 0 if the table ends before it.
int python_line(int minor, std::string_view table, int first_line, int64_t index);

}  // namespace gpuwhy::sampling
