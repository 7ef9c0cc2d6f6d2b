#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy::sampling {

// Whose code it is. The later, the more it tells the user.
enum class Origin : uint8_t { runtime, library, python_library, package, own };

struct Frame {
  std::string function;
  std::string file;  // the source, or else the binary; without folders
  int line = 0;
  int function_line = 0;
  Origin origin = Origin::runtime;
};

// Innermost first. The frames belong to the caches that they came from.
using Stack = std::vector<const Frame*>;

Origin origin_of_library(const std::string& path);
// For a function in one of the user's binaries, which also hold templates and static libraries.
Origin origin_of_function(std::string_view function, std::string_view source);
Origin origin_of_script(std::string_view path);
// Python gives these frames of their own, but to the user they are part of the function around them.
bool is_comprehension(std::string_view function);

std::string_view file_name(std::string_view path);

// What a thread is doing besides running its own instructions, if anything.
struct Activity {
  std::string summary;  // "read shard_*.bin"
  std::string detail;   // "read /data/shard_0017.bin"
};

// The name of a sample's row: a headline, then the frames outermost first, one to a line. `place` joins an
// activity to the frame in the headline.
std::string describe(const Stack& stack, const Activity& activity, std::string_view place = ", in ");

}  // namespace gpuwhy::sampling
