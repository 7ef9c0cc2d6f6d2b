#include "sampling/frame.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/file.h"
#include "base/text.h"

namespace gpuwhy::sampling {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_in_package(std::string_view path) {
  return contains_any(path, {"/site-packages/", "/dist-packages/"});
}

// A site's software belongs to another user; a package manager leaves its mark in the prefix.
bool is_installed(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && status.st_uid != getuid()) return true;
  const Path prefix = path.parent_path().parent_path();
  return is_folder(prefix / "conda-meta") || is_folder(prefix / ".spack");
}

// As in cudaMemcpy and cuInit, but not cut_mesh.
bool is_api_name(std::string_view function) {
  return std::ranges::any_of(Words{"cuda", "cu", "hip"}, [&](std::string_view api) {
    return function.size() > api.size() && function.starts_with(api) &&
           std::isupper(static_cast<unsigned char>(function[api.size()])) != 0;
  });
}

std::string one_line(std::string text) {
  constexpr size_t kWidest = 240;
  std::ranges::replace(text, '\n', ' ');
  const bool plain = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  return plain && text.size() <= kWidest ? text : shorten_middle(valid_utf8(text), kWidest);
}

std::string text_of(const Frame& frame, int line) {
  if (frame.file.empty()) return one_line(frame.function);
  if (line <= 0) return one_line(frame.function + " (" + frame.file + ")");
  return one_line(fmt::format("{} ({}:{})", frame.function, frame.file, line));
}

// The time in a function's own statements adds up under its first line. A call into other code keeps its
// line, and so does a main program, whose first line would say nothing.
int headline_line(const Stack& stack, Stack::const_iterator cause, bool waits) {
  const Frame& frame = **cause;
  const bool calls =
      std::any_of(stack.begin(), cause, [](const Frame* inner) { return inner->origin != Origin::runtime; });
  const bool is_program = frame.function == "main" || frame.function == "<module>";
  return waits || calls || is_program || frame.function_line <= 0 ? frame.line : frame.function_line;
}

}  // namespace

std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

Origin origin_of_library(const std::string& path) {
  if (starts_with_any(file_name(path), {"[", "ld-", "libc.", "libc-", "libm.", "libm-", "libmvec",
                                        "libpthread", "libdl", "librt.", "librt-", "libstdc++", "libc++",
                                        "libgcc_s", "libgfortran", "libgpuwhy", "libpython"}) ||
      contains(path, "/lib-dynload/")) {
    return Origin::runtime;
  }
  const bool theirs = starts_with_any(path, {"/usr/", "/lib", "/opt/", "/memfd:", "/.singularity.d/"}) ||
                      is_in_package(path) || contains_any(path, {"/.cache/", "/.triton/"}) ||
                      is_installed(path);
  return theirs ? Origin::library : Origin::own;
}

Origin origin_of_function(std::string_view function, std::string_view source) {
  if (starts_with_any(function, {"std::", "__", "_start", "_IO_", "_dl_", "_int_", "operator new",
                                 "operator delete", "gpuwhy::Region", "nvtx"}) ||
      contains_any(source, {"/include/c++/", "/lib/gcc/", "/lib/clang/"}) ||
      (source.starts_with("/usr/include/") && contains(source, "/bits/"))) {
    return Origin::runtime;
  }
  const bool theirs =
      starts_with_any(function, {"Kokkos::", "RAJA::", "thrust::", "cub::", "Eigen::", "boost::", "sycl::",
                                 "cl::", "pybind11::", "libcudart_static"}) ||
      is_api_name(function) || is_in_package(source) ||
      starts_with_any(source, {"/usr/include/", "/usr/local/cuda", "/opt/rocm"});
  return theirs ? Origin::library : Origin::own;
}

Origin origin_of_script(std::string_view path) {
  if (is_in_package(path)) return Origin::package;
  if (path.starts_with("<frozen ") || contains_any(path, {"/lib/python3", "/lib64/python3"})) {
    return Origin::python_library;
  }
  // Generated code, and the stub through which an installed application starts.
  const bool is_stub = contains(path, "/bin/") && !path.ends_with(".py");
  return path.starts_with('<') || is_stub ? Origin::package : Origin::own;
}

bool is_comprehension(std::string_view function) {
  return starts_with_any(function, {"<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"});
}

std::string describe(const Stack& stack, const Activity& activity, std::string_view place) {
  constexpr size_t kInnerFrames = 48;
  constexpr size_t kOuterFrames = 16;
  std::string text = one_line(activity.summary);
  const auto cause = std::ranges::max_element(stack, {}, &Frame::origin);
  if (cause != stack.end()) {
    if (!text.empty()) text += place;
    text += text_of(**cause, headline_line(stack, cause, !activity.summary.empty()));
  }
  for (size_t depth = stack.size(); depth-- > 0;) {
    if (depth < kInnerFrames || depth + kOuterFrames >= stack.size()) {
      text += '\n';
      text += text_of(*stack[depth], stack[depth]->line);
    } else if (depth == kInnerFrames) {
      text += "\n...";
    }
  }
  if (!activity.detail.empty()) text += '\n' + one_line(activity.detail);
  return text;
}

}  // namespace gpuwhy::sampling
