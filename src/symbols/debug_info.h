#pragma once

#include "symbols/elfutils.h"
#include "symbols/module.h"
#include "symbols/spans.h"

namespace gpuwhy::symbols {

// The DWARF of one file, which must outlive it.
class DebugInfo {
 public:
  explicit DebugInfo(const ElfFile& file);
  DebugInfo(const DebugInfo&) = delete;
  ~DebugInfo();

  // As Module::locate_all. `symbol` is the symbol table's name for the address.
  std::vector<Location> locate_all(uint64_t address, std::string_view symbol);

 private:
  struct Unit {
    Dwarf_Die root;
    Spans<Dwarf_Die> functions;
    bool indexed = false;
  };

  Dwarf* dwarf_ = nullptr;
  std::vector<Unit> units_;
  Spans<size_t> unit_indices_;
};

}  // namespace gpuwhy::symbols
