#include "agent/interpose/weak_references.h"

#include <sys/mman.h>
#include <unistd.h>

#include "agent/core/id_map.h"
#include "agent/core/libraries.h"

namespace gpuwhy::agent {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kAddressRelocations[] = {R_X86_64_GLOB_DAT, R_X86_64_64};
#else
constexpr uint32_t kAddressRelocations[] = {R_AARCH64_GLOB_DAT, R_AARCH64_ABS64};
#endif

IdMap<9> objects_done;
uint32_t patching = 0;

struct Dynamic {
  const Elf64_Rela* relocations = nullptr;
  size_t count = 0;
  size_t without_symbol = 0;  // these come first
  const Elf64_Sym* symbols = nullptr;
  const char* strings = nullptr;
};

Dynamic dynamic_of(const Object& object) {
  Dynamic found;
  const Elf64_Phdr* segment = object.segment_of_type(PT_DYNAMIC);
  if (segment == nullptr) return found;
  for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(object.base + segment->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    const uintptr_t value = entry->d_un.d_ptr;
    // The loader has added the base, unless the section is read-only.
    const uintptr_t address = object.segment_at(value) != nullptr ? value : object.base + value;
    if (entry->d_tag == DT_RELA) found.relocations = reinterpret_cast<const Elf64_Rela*>(address);
    if (entry->d_tag == DT_RELASZ) found.count = value / sizeof(Elf64_Rela);
    if (entry->d_tag == DT_RELACOUNT) found.without_symbol = value;
    if (entry->d_tag == DT_SYMTAB) found.symbols = reinterpret_cast<const Elf64_Sym*>(address);
    if (entry->d_tag == DT_STRTAB) found.strings = reinterpret_cast<const char*>(address);
  }
  return found.relocations != nullptr && found.symbols != nullptr && found.strings != nullptr ? found
                                                                                              : Dynamic{};
}

// Calls `visit(slot, name)` for each weak reference that may be bound to a hook, until that returns true.
template <class Visit>
bool any_weak_reference(const Object& object, Visit visit) {
  const Dynamic dynamic = dynamic_of(object);
  for (size_t index = dynamic.without_symbol; index < dynamic.count; ++index) {
    const Elf64_Rela& relocation = dynamic.relocations[index];
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    if (type != kAddressRelocations[0] && type != kAddressRelocations[1]) continue;
    const Elf64_Sym& symbol = dynamic.symbols[ELF64_R_SYM(relocation.r_info)];
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) continue;
    const std::string_view name = dynamic.strings + symbol.st_name;
    if (!name.starts_with("MPI") && !name.starts_with("PMPI") && !name.starts_with("nccl")) continue;
    if (visit(object.base + relocation.r_offset, name.data())) return true;
  }
  return false;
}

void clear(const Object& object, uintptr_t slot) {
  const Elf64_Phdr* segment = object.segment_at(slot);
  if (segment == nullptr || (segment->p_flags & PF_W) == 0) return;
  const uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
  const auto page_of = [&](uintptr_t address) { return address & ~(page_bytes - 1); };
  const Elf64_Phdr* relro = object.segment_of_type(PT_GNU_RELRO);
  const bool is_protected = relro != nullptr && slot >= page_of(object.base + relro->p_vaddr) &&
                            slot < page_of(object.base + relro->p_vaddr + relro->p_memsz);
  void* page = reinterpret_cast<void*>(page_of(slot));
  // Two threads must not change one page's protection at once. Waiting could hang a forked child.
  if (!wire::replace(patching, 0U, 1U)) return;
  if (!is_protected || mprotect(page, page_bytes, PROT_READ | PROT_WRITE) == 0) {
    wire::store(*reinterpret_cast<uintptr_t*>(slot), 0);
    if (is_protected) mprotect(page, page_bytes, PROT_READ);
  }
  wire::store(patching, 0);
}

__attribute__((constructor)) void unbind_at_start() {
  const KeepErrno keep;
  const auto has_any = [](const Object& object) {
    return any_weak_reference(object, [](uintptr_t, const char*) { return true; });
  };
  for (Object object = find_object(0, has_any); object.index >= 0;
       object = find_object(object.index + 1, has_any)) {
    unbind_weak_references(object);
  }
}

}  // namespace

void unbind_weak_references(const Object& object) {
  const auto key = reinterpret_cast<uintptr_t>(object.segments);
  if (object.index < 0 || objects_done.find(key) != 0) return;
  objects_done.set(key, 1);
  const Object agent = object_at(&patching);
  any_weak_reference(object, [&](uintptr_t slot, const char* name) {
    const bool hooked =
        slot % sizeof slot == 0 && agent.segment_at(*reinterpret_cast<uintptr_t*>(slot)) != nullptr;
    if (hooked && find_next(name, reinterpret_cast<void*>(slot)) == nullptr) clear(object, slot);
    return false;
  });
}

}  // namespace gpuwhy::agent
