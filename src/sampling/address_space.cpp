#include "sampling/address_space.h"

#include <fmt/core.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "base/system.h"
#include "base/text.h"
#include "base/units.h"
#include "sampling/pace.h"

namespace gpuwhy::sampling {
namespace {

constexpr size_t kMostAddressesKept = 8192;
constexpr std::string_view kVdso = "[vdso]";
constexpr std::string_view kDeleted = " (deleted)";

// Every process has the same one.
symbols::Module own_vdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return symbols::Module(Path());
  const size_t bytes = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  return symbols::Module(symbols::ElfFile::over({reinterpret_cast<const char*>(header), bytes}));
}

std::optional<Region> parse_region(std::string_view text) {
  if (text.substr(std::min(text.find(' ') + 3, text.size()), 1) != "x") return std::nullopt;
  const std::string line(text);
  Region region;
  int identity_at = 0;
  int identity_end = 0;
  std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %n%*s %*s%n", &region.start, &region.end,
              &region.offset, &identity_at, &identity_end);
  if (identity_end == 0) return std::nullopt;
  region.identity = line.substr(identity_at, identity_end - identity_at);
  region.path = line.substr(std::min(line.find_first_not_of(' ', identity_end), line.size()));
  return region;
}

}  // namespace

Binary::Binary(symbols::Module module, const std::string& path, bool is_program)
    : module_(std::move(module)),
      name_(file_name(std::string_view(path).substr(0, path.find(kDeleted)))),
      origin_(is_program ? Origin::own : origin_of_library(path)) {
  if (module_.file() != nullptr) call_frames_.emplace(*module_.file());
  if (is_program && module_.find_exported("Py_Initialize")) origin_ = Origin::runtime;
}

std::optional<uint64_t> Binary::address_of(uint64_t offset, uint64_t bytes) const {
  if (module_.file() == nullptr) return std::nullopt;
  for (const Elf64_Phdr& segment : module_.file()->segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 && segment.p_offset < offset + bytes &&
        offset < segment.p_offset + segment.p_filesz) {
      return segment.p_vaddr - segment.p_offset + offset;
    }
  }
  return std::nullopt;
}

const std::optional<Step>& Binary::step_at(uint64_t address) {
  const auto [entry, is_new] = steps_.try_emplace(address);
  if (is_new && call_frames_) entry->second = call_frames_->step_at(address);
  return entry->second;
}

const std::vector<Frame>& Binary::frames_at(uint64_t address) {
  const auto [entry, is_new] = frames_.try_emplace(address);
  if (is_new) entry->second = look_up(address);
  return entry->second;
}

// Only the user's own code is worth the reading of DWARF.
std::vector<Frame> Binary::look_up(uint64_t address) {
  const bool own = origin_ == Origin::own;
  std::vector<Frame> frames;
  for (const symbols::Location& place :
       own ? module_.locate_all(address) : std::vector{symbols::Location{module_.function_at(address)}}) {
    if (place.function.empty()) continue;
    frames.push_back({place.function, place.file.empty() ? name_ : std::string(file_name(place.file)),
                      place.line, place.is_main_program ? 0 : place.function_line,
                      own ? origin_of_function(place.function, place.file) : origin_});
  }
  if (!frames.empty()) return frames;
  // What has no name in a file that has its symbols is the linker's.
  const bool is_stub = own && module_.file() != nullptr && module_.file()->find_section(".symtab") != 0;
  const uint64_t start = step_at(address).value_or(Step{}).function;
  return {{.function = start != 0 ? fmt::format("{}+{:#x}", name_, start) : name_,
           .origin = is_stub ? Origin::runtime : origin_}};
}

void Binary::trim() {
  if (steps_.size() > kMostAddressesKept) steps_.clear();
  if (frames_.size() > kMostAddressesKept) frames_.clear();
}

void AddressSpace::read_map() {
  const int64_t began_ns = thread_cpu_ns();
  const std::string map = folder_.open("maps").read_all();
  std::vector<Region> regions;
  for (std::string_view rest = map; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    std::optional<Region> region = parse_region(line);
    if (!region) continue;
    const Region* old = search(region->start);
    const bool same = old != nullptr && old->start == region->start && old->end == region->end &&
                      old->identity == region->identity;
    changed_ = changed_ || !same;
    regions.push_back(same ? *old : *region);
  }
  regions_ = std::move(regions);
  stale_ = false;
  program_ = folder_.read_link("exe");

  // The map of a large process takes milliseconds, during which it cannot map memory. It changes most at
  // first.
  const int64_t now_ns = boot_time_ns();
  if (first_read_ns_ == 0) first_read_ns_ = now_ns;
  soonest_read_ns_ = std::max(soonest_read_ns_, now_ns - kSecond) + (thread_cpu_ns() - began_ns) * 200;
  latest_read_ns_ = now_ns + std::clamp((now_ns - first_read_ns_) / 2, 200 * kMillisecond, 20 * kSecond);
}

bool AddressSpace::refresh(int64_t now_ns) {
  if (now_ns >= latest_read_ns_) read_map();
  return std::exchange(changed_, false);
}

void AddressSpace::expect(uint64_t address) {
  if (is_code(address)) return;
  stale_ = true;
  if (boot_time_ns() >= soonest_read_ns_) read_map();
}

Region* AddressSpace::search(uint64_t address) {
  const auto after = std::ranges::upper_bound(regions_, address, {}, &Region::start);
  return after != regions_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

void AddressSpace::open(Region& region) {
  if (region.binary) return;
  const std::string key = region.identity + region.path;
  region.binary = binaries_[key].lock();
  if (!region.binary) {
    const bool is_program = region.path == program_;
    // The process may be in a container, and its program may have been replaced since it started.
    Path path = fmt::format("/proc/{}/root{}", pid_, region.path);
    if (is_program && region.path.ends_with(kDeleted)) path = fmt::format("/proc/{}/exe", pid_);
    region.binary =
        std::make_shared<Binary>(region.path == kVdso ? own_vdso() : symbols::Module(path),
                                 region.path.empty() ? "[generated code]" : region.path, is_program);
    std::erase_if(binaries_, [](const auto& entry) { return entry.second.expired(); });
    binaries_[key] = region.binary;
  }
  region.bias =
      region.start - region.binary->address_of(region.offset, region.end - region.start).value_or(0);
}

const Region* AddressSpace::find(uint64_t address) {
  Region* region = search(address);
  if (region != nullptr) open(*region);
  return region;
}

const Region* AddressSpace::find_interpreter() {
  for (Region& region : regions_) {
    if (region.path != program_ && !file_name(region.path).starts_with("libpython")) continue;
    open(region);
    if (region.binary->module().find_exported("Py_Initialize")) return &region;
  }
  return nullptr;
}

}  // namespace gpuwhy::sampling
