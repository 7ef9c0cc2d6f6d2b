#include "sampling/python_layout.h"

namespace gpuwhy::sampling {
namespace {

// clang-format off
constexpr PythonLayout kBefore311 = {
    .runtime_interpreters = 32, .interpreter_threads = 8, .thread_pthread = 176, .thread_frame = 24,
    .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
    .code_file = 104, .code_name = 112, .code_lines = 120, .code_first_line = 40};
constexpr PythonLayout k311 = {
    .minor = 11, .runtime_interpreters = 40, .interpreter_threads = 16,
    .thread_pthread = 152, .thread_tid = 160, .thread_frame = 56, .cframe_frame = 8,
    .frame_previous = 48, .frame_code = 32, .frame_instruction = 56,
    .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 72, .code_instructions = 184};
constexpr PythonLayout k312 = {
    .minor = 12, .runtime_interpreters = 40, .interpreter_threads = 72,
    .thread_pthread = 136, .thread_tid = 144, .thread_frame = 56, .cframe_frame = 0,
    .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
    .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 68, .code_instructions = 192,
    .text_ascii_data = 40, .text_other_data = 56};

// From 3.13, _PyRuntime starts with a table of offsets (_Py_DebugOffsets), whose own layout is fixed for each
// minor version.
struct Published {
  uint64_t PythonLayout::*field;
  uint16_t at[3];  // in 3.13, 3.14 and 3.15
};
constexpr Published kPublished[] = {
    {&PythonLayout::runtime_interpreters, {40, 40, 40}},
    {&PythonLayout::interpreter_next, {64, 64, 64}},
    {&PythonLayout::interpreter_threads, {72, 72, 72}},
    {&PythonLayout::thread_next, {168, 192, 192}},
    {&PythonLayout::thread_frame, {184, 208, 208}},
    {&PythonLayout::thread_pthread, {192, 216, 240}},
    {&PythonLayout::thread_tid, {200, 224, 248}},
    {&PythonLayout::frame_previous, {232, 256, 320}},
    {&PythonLayout::frame_code, {240, 264, 328}},
    {&PythonLayout::frame_instruction, {248, 272, 336}},
    {&PythonLayout::frame_owner, {264, 288, 352}},
    {&PythonLayout::frame_copy, {0, 304, 368}},
    {&PythonLayout::code_file, {280, 320, 384}},
    {&PythonLayout::code_name, {296, 336, 400}},
    {&PythonLayout::code_lines, {304, 344, 408}},
    {&PythonLayout::code_first_line, {312, 352, 416}},
    {&PythonLayout::code_instructions, {344, 384, 448}},
    {&PythonLayout::code_copies, {0, 392, 456}},
    {&PythonLayout::object_type, {360, 408, 472}},
    {&PythonLayout::object_size, {520, 600, 696}},
    {&PythonLayout::bytes_data, {528, 608, 704}},
    {&PythonLayout::text_state, {544, 624, 720}},
    {&PythonLayout::text_ascii_data, {560, 640, 736}}};
// clang-format on

std::optional<PythonLayout> published_layout(int minor, uint64_t runtime, Memory& memory) {
  constexpr uint64_t kFreeThreadedAt = 16;
  if (minor > 15 || memory.copy(runtime, 8) != "xdebugpy") return std::nullopt;
  PythonLayout layout{.minor = minor};
  for (const auto& [field, at] : kPublished) layout.*field = memory.get(runtime + at[minor - 13]);
  layout.text_other_data = layout.text_ascii_data + 16;
  if (minor > 13 && memory.get(runtime + kFreeThreadedAt) != 0) {
    layout.text_kind_bit = 8;
  } else {
    layout.frame_copy = PythonLayout::kAbsent;
  }
  return layout;
}

// Before 3.11 no symbol holds the version, and a file's name need not. Each added functions, though.
int minor_version(const symbols::Module& interpreter, uint64_t bias, Memory& memory) {
  if (const auto version = interpreter.find_exported("Py_Version")) {
    const uint64_t hex = memory.get(bias + version->address);
    return hex >> 24 == 3 ? static_cast<int>(hex >> 16 & 0xFF) : 0;
  }
  if (interpreter.find_exported("Py_NewRef")) return 10;
  if (interpreter.find_exported("PyFrame_GetCode")) return 9;
  return interpreter.find_exported("PyConfig_Clear") ? 8 : 0;
}

// Pairs of steps in bytes and lines. In 3.10 the step in lines comes before the bytes that it is for.
int line_by_pairs(std::string_view table, int64_t line, int64_t offset, bool line_first) {
  constexpr int8_t kNoLine = -128;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= static_cast<uint8_t>(table[at]);
    if (offset < 0 && !line_first) break;
    const auto step = static_cast<int8_t>(table[at + 1]);
    if (step != kNoLine || !line_first) line += step;
    if (offset < 0) break;
  }
  return static_cast<int>(line);
}

// An entry's first byte has the top bit set, then a 4-bit form and the number of instructions less one.
int line_by_locations(std::string_view table, int64_t line, int64_t index) {
  for (size_t at = 0; at < table.size() && index >= 0; ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if ((first & 0x80) == 0) continue;
    const int form = first >> 3 & 15;
    if (form == 13 || form == 14) {
      int64_t value = 0;
      for (size_t digit = 0; digit < 5 && at + 1 + digit < table.size(); ++digit) {
        value |= int64_t{table[at + 1 + digit] & 0x3F} << (6 * digit);
        if ((table[at + 1 + digit] & 0x40) == 0) break;
      }
      line += (value & 1) != 0 ? -(value >> 1) : value >> 1;
    } else if (form == 11 || form == 12) {
      line += form - 10;
    }
    index -= (first & 7) + 1;
  }
  return index < 0 ? static_cast<int>(line) : 0;
}

}  // namespace

std::optional<PythonLayout> python_layout(const symbols::Module& interpreter, uint64_t bias, uint64_t runtime,
                                          Memory& memory) {
  const int minor = minor_version(interpreter, bias, memory);
  if (minor < 8) return std::nullopt;
  if (minor > 12) return published_layout(minor, runtime, memory);
  if (minor > 10) return minor == 11 ? k311 : k312;
  PythonLayout layout = kBefore311;
  layout.minor = minor;
  if (minor == 10) layout.frame_instruction = 96;
  return layout;
}

int python_line(int minor, std::string_view table, int first_line, int64_t index) {
  if (index < 0) return first_line;
  if (minor > 10) return line_by_locations(table, first_line, index);
  return line_by_pairs(table, first_line, index * 2, minor == 10);
}

}  // namespace gpuwhy::sampling
