// Debian has fmt only as a shared library, which needs the system's libstdc++ and is not in users'
// containers. So this emits the parts of it that the components call. The linker drops the unused ones.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace gpuwhy::capi {

[[gnu::used]] std::string (*keep_vformat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] void (*keep_assert_fail)(const char*, int, const char*) = fmt::detail::assert_fail;

}  // namespace gpuwhy::capi
