#include "symbols/debug_info.h"

#include "base/units.h"
#include "symbols/elf_file.h"
#include "symbols/function_name.h"

namespace gpuwhy::symbols {
namespace {

constexpr int kDeepest = 200;
// libdw inflates compressed sections whole.
constexpr uint64_t kMostCompressedBytes = 32 * kMiB;

template <class Value>
void add_ranges(Dwarf_Die die, const Value& value, Spans<Value>& spans) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = ELFUTILS(dwarf_ranges)(&die, next, &base, &start, &end)) > 0;) {
    spans.add(start, end, value);
  }
}

// Until `visit` returns true.
template <class Visit>
bool any_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int status = ELFUTILS(dwarf_child)(&parent, &child); status == 0;
       status = ELFUTILS(dwarf_siblingof)(&child, &child)) {
    if (visit(child)) return true;
  }
  return false;
}

// Lambdas and Fortran's internal procedures are described inside functions whose code does not hold theirs.
void index_functions(Dwarf_Die parent, Spans<Dwarf_Die>& functions, int depth) {
  any_child(parent, [&](Dwarf_Die die) {
    const int tag = ELFUTILS(dwarf_tag)(&die);
    if (tag == DW_TAG_subprogram) add_ranges(die, die, functions);
    if (tag != DW_TAG_inlined_subroutine && depth < kDeepest) index_functions(die, functions, depth + 1);
    return false;
  });
}

// `function`, and the calls inlined in it that hold the address, outermost first.
std::vector<Dwarf_Die> inlined_calls(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> calls = {function};
  Dwarf_Die scope = function;
  const auto enter = [&](Dwarf_Die die) {
    if (ELFUTILS(dwarf_haspc)(&die, address) != 1) return false;
    if (ELFUTILS(dwarf_tag)(&die) == DW_TAG_inlined_subroutine) calls.push_back(die);
    scope = die;
    return true;
  };
  for (int depth = 0; depth < kDeepest && any_child(scope, enter);) ++depth;
  return calls;
}

std::string_view text_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = ELFUTILS(dwarf_formstring)(ELFUTILS(dwarf_attr_integrate)(&die, name, &attribute));
  return text != nullptr ? text : "";
}

int number_of(Dwarf_Die die, unsigned name, int otherwise = 0) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  const bool found =
      ELFUTILS(dwarf_formudata)(ELFUTILS(dwarf_attr_integrate)(&die, name, &attribute), &value) == 0;
  return found ? static_cast<int>(value) : otherwise;
}

// A mangled name has the class and namespace. Other symbols are decorated, as Fortran's are.
std::string name_of(Dwarf_Die function, std::string_view symbol) {
  for (const std::string_view mangled : {text_of(function, DW_AT_linkage_name), symbol}) {
    if (mangled.starts_with("_Z")) return function_name(mangled);
  }
  const std::string_view name = text_of(function, DW_AT_name);
  if (name.empty()) return function_name(symbol);
  return std::string(name.starts_with("operator") ? name : name.substr(0, name.find('<')));
}

std::string calling_file(Dwarf_Die unit, Dwarf_Die call) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  const int index = number_of(call, DW_AT_call_file, -1);
  if (index < 0 || ELFUTILS(dwarf_getsrcfiles)(&unit, &files, &count) != 0) return {};
  const char* name = ELFUTILS(dwarf_filesrc)(files, index, nullptr, nullptr);
  return name != nullptr ? name : "";
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file) {
  const size_t index = file.find_section(".debug_info");
  if (index == 0) return;
  const Elf64_Shdr& header = *file.section(index);
  if ((header.sh_flags & SHF_COMPRESSED) != 0 && header.sh_size > kMostCompressedBytes) return;
  dwarf_ = ELFUTILS(dwarf_begin_elf)(file.handle(), DWARF_C_READ, nullptr);
  // Clang writes no .debug_aranges, so the units themselves are asked.
  size_t header_bytes = 0;
  for (Dwarf_Off at = 0, next = 0;
       ELFUTILS(dwarf_nextcu)(dwarf_, at, &next, &header_bytes, nullptr, nullptr, nullptr) == 0; at = next) {
    Dwarf_Die root;
    if (ELFUTILS(dwarf_offdie)(dwarf_, at + header_bytes, &root) == nullptr) continue;
    add_ranges(root, units_.size(), unit_indices_);
    units_.push_back({root});
  }
}

DebugInfo::~DebugInfo() {
  ELFUTILS(dwarf_end)(dwarf_);
}

std::vector<Location> DebugInfo::locate_all(uint64_t address, std::string_view symbol) {
  const size_t* index = unit_indices_.find(address);
  if (index == nullptr) return {Location{function_name(symbol)}};
  Unit& unit = units_[*index];
  Location place;
  if (Dwarf_Line* line = ELFUTILS(dwarf_getsrc_die)(&unit.root, address)) {
    if (const char* file = ELFUTILS(dwarf_linesrc)(line, nullptr, nullptr)) place.file = file;
    ELFUTILS(dwarf_lineno)(line, &place.line);
  }
  if (!std::exchange(unit.indexed, true)) index_functions(unit.root, unit.functions, 0);
  const Dwarf_Die* function = unit.functions.find(address);
  if (function == nullptr) return {Location{function_name(symbol), place.file, place.line}};

  std::vector<Location> places;
  for (std::vector<Dwarf_Die> calls = inlined_calls(*function, address); !calls.empty(); calls.pop_back()) {
    Dwarf_Die call = calls.back();
    place.function = name_of(call, calls.size() == 1 ? symbol : "");
    place.function_line = number_of(call, DW_AT_decl_line);

    place.is_main_program = ELFUTILS(dwarf_hasattr_integrate)(&call, DW_AT_main_subprogram) != 0;
    places.push_back(place);
    place = {.file = calling_file(unit.root, call), .line = number_of(call, DW_AT_call_line)};
  }
  return places;
}

}  // namespace gpuwhy::symbols
