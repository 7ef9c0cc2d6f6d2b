#include "sampling/call_frames.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>

namespace gpuwhy::sampling {
namespace {

using Base = Step::Base;

// DWARF's numbers.
#if defined(__x86_64__)
constexpr uint64_t kFp = 6;
constexpr uint64_t kSp = 7;
#else
constexpr uint64_t kFp = 29;
constexpr uint64_t kSp = 31;
#endif

// Reads zeros past its end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t from = 0) : rest_(bytes) { take(from); }

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class Value = uint8_t>
  Value fixed() {
    Value value{};
    const std::string_view bytes = take(sizeof value);
    if (bytes.size() == sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  // LEB128. Negative numbers wrap, as does all arithmetic on them here.
  uint64_t number(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = fixed();
      value |= (byte & 0x7F) << shift;
      if ((byte & 0x80) == 0) return is_signed ? value - ((byte & 0x40) << 1 << shift) : value;
    }
    return value;
  }

  uint64_t encoded(uint8_t encoding) {
    const int form = encoding & 7;
    if (form == DW_EH_PE_uleb128) return number();
    return form == DW_EH_PE_udata2   ? fixed<uint16_t>()
           : form == DW_EH_PE_udata4 ? fixed<uint32_t>()
                                     : fixed<uint64_t>();
  }

  Cursor entry() { return Cursor(take(fixed<uint32_t>())); }

 private:
  std::string_view rest_;
};

// What the entries of many functions share: a CIE.
struct Common {
  explicit Common(Cursor entry) {
    entry.fixed<uint32_t>();
    const uint8_t version = entry.fixed();
    const std::string_view letters = entry.take(entry.rest().find('\0'));
    entry.fixed();
    code_unit = entry.number();
    data_unit = entry.number(true);
    return_register = version == 1 ? entry.fixed() : entry.number();
    has_extras = letters.starts_with('z');
    Cursor extras(entry.take(has_extras ? entry.number() : 0));
    for (const char letter : letters) {
      if (letter == 'R') address_encoding = extras.fixed();
      if (letter == 'P') extras.encoded(extras.fixed());
      if (letter == 'L') extras.fixed();
    }
    instructions = entry.rest();
  }

  uint64_t code_unit;
  uint64_t data_unit;
  uint64_t return_register;
  bool has_extras;
  uint8_t address_encoding = DW_EH_PE_absptr;
  std::string_view instructions;
};

Base base_of(uint64_t number) {
  return number == kSp ? Base::sp : number == kFp ? Base::fp : Base::none;
}

// Reads an expression's leading "register plus offset".
Step::Place place_in(Cursor& expression) {
  const uint8_t operation = expression.fixed();
  return {base_of(operation - uint64_t{DW_OP_breg0}), expression.number(true)};
}

// Runs the instructions that build a function's table, as far as one row.
class Interpreter {
 public:
  explicit Interpreter(const Common& common) : common_(common) {
    run(Cursor(common.instructions), 0);
    initial_ = step_;
  }

  // `offset` counts from the function's start. An unknown instruction leaves the frame address unknown.
  const Step& run(Cursor code, uint64_t offset) {
    for (uint64_t at = 0; at <= offset && !code.rest().empty();) {
      const uint8_t byte = code.fixed();
      const uint8_t operation = byte < DW_CFA_advance_loc ? byte : byte & 0xC0;
      const uint8_t small = byte & 0x3F;
      if (operation == DW_CFA_advance_loc) {
        at += small * common_.code_unit;
      } else if (operation >= DW_CFA_advance_loc1 && operation <= DW_CFA_advance_loc4) {
        at += common_.code_unit * (operation == DW_CFA_advance_loc1   ? code.fixed()
                                   : operation == DW_CFA_advance_loc2 ? code.fixed<uint16_t>()
                                                                      : code.fixed<uint32_t>());
      } else if (!set_frame_address(operation, code) && !set_register(operation, small, code) &&
                 !do_other(operation, code)) {
        return step_ = {};
      }
    }
    return step_;
  }

 private:
  bool set_frame_address(uint8_t operation, Cursor& code) {
    Step::Place& place = step_.frame_address;
    switch (operation) {
      case DW_CFA_def_cfa:
        place = {base_of(code.number()), code.number()};
        break;
      case DW_CFA_def_cfa_sf:
        place = {base_of(code.number()), code.number(true) * common_.data_unit};
        break;
      case DW_CFA_def_cfa_register:
        place.base = base_of(code.number());
        break;
      case DW_CFA_def_cfa_offset:
        place.offset = code.number();
        break;
      case DW_CFA_def_cfa_offset_sf:
        place.offset = code.number(true) * common_.data_unit;
        break;
      case DW_CFA_def_cfa_expression: {
        Cursor expression(code.take(code.number()));
        place = place_in(expression);
        const uint8_t next = expression.fixed();
        // The PLT's goes on with the program counter, which matters only in a stub's first call.
        if (next != DW_OP_breg16 && !expression.rest().empty()) place = {};
        step_.indirect = next == DW_OP_deref;
        return true;
      }
      default:
        return false;
    }
    step_.indirect = false;
    return true;
  }

  bool set_register(uint8_t operation, uint8_t small, Cursor& code) {
    const auto save = [&](uint64_t number, bool is_signed) {
      set(number, {Base::frame_address, code.number(is_signed) * common_.data_unit});
    };
    const auto restore = [&](uint64_t number) {
      set(number, number == common_.return_register ? initial_.return_address : Step::Place{});
    };
    switch (operation) {
      case DW_CFA_offset:
        save(small, false);
        return true;
      case DW_CFA_offset_extended:
      case DW_CFA_offset_extended_sf:
        save(code.number(), operation == DW_CFA_offset_extended_sf);
        return true;
      case DW_CFA_restore:
        restore(small);
        return true;
      case DW_CFA_restore_extended:
      case DW_CFA_same_value:
        restore(code.number());
        return true;
      case DW_CFA_undefined:
        if (code.number() == common_.return_register) step_.outermost = true;
        return true;
      case DW_CFA_register:
        set(code.number(), {});
        code.number();
        return true;
      case DW_CFA_expression: {
        const uint64_t number = code.number();
        Cursor expression(code.take(code.number()));
        set(number, place_in(expression));
        return true;
      }
      default:
        return false;
    }
  }

  bool do_other(uint8_t operation, Cursor& code) {
    switch (operation) {
      case DW_CFA_remember_state:
        remembered_.push_back(step_);
        return true;
      case DW_CFA_restore_state:
        if (remembered_.empty()) return false;
        step_ = remembered_.back();
        remembered_.pop_back();
        return true;
      case DW_CFA_GNU_args_size:
        code.number();
        return true;
      default:
        // On Arm the second marks signed return addresses.
        return operation == DW_CFA_nop || operation == DW_CFA_GNU_window_save;
    }
  }

  void set(uint64_t number, Step::Place place) {
    if (number == common_.return_register) step_.return_address = place;
    if (number == kFp) step_.saved_fp = place;
    if (place.base == Base::frame_address) step_.saved_bytes = std::max(step_.saved_bytes, -place.offset);
  }

  const Common& common_;
  Step step_;
  Step initial_;
  std::vector<Step> remembered_;
};

}  // namespace

CallFrames::CallFrames(const symbols::ElfFile& file) {
  // Version 1, a 4-byte pointer and count, then sorted pairs of 4-byte offsets: what every linker writes.
  constexpr std::string_view kUsualForm = "\x01\x1b\x03\x3b";
  constexpr size_t kHeaderBytes = 12;
  const size_t index = file.find_section(".eh_frame_hdr");
  const size_t entries = file.find_section(".eh_frame");
  if (entries == 0 || !file.contents(index).starts_with(kUsualForm)) return;
  index_ = Cursor(file.contents(index), kHeaderBytes).rest();
  index_address_ = file.section(index)->sh_addr;
  entries_ = file.contents(entries);
  entries_address_ = file.section(entries)->sh_addr;
}

std::optional<Step> CallFrames::step_at(uint64_t address) const {
  // The index has two of these for each function: its start, and its entry.
  const auto listed = [&](size_t word) { return index_address_ + Cursor(index_, 4 * word).fixed<int32_t>(); };
  size_t after = 0;
  for (size_t end = index_.size() / 8; after < end;) {
    const size_t middle = (after + end) / 2;
    listed(2 * middle) <= address ? after = middle + 1 : end = middle;
  }
  if (after == 0) return std::nullopt;
  const uint64_t start = listed(2 * after - 2);
  const uint64_t offset = listed(2 * after - 1) - entries_address_;

  Cursor entry = Cursor(entries_, offset).entry();
  const Common common(Cursor(entries_, offset + 4 - entry.fixed<uint32_t>()).entry());
  entry.encoded(common.address_encoding);
  if (address - start >= entry.encoded(common.address_encoding)) return std::nullopt;
  if (common.has_extras) entry.take(entry.number());
  Step step = Interpreter(common).run(entry, address - start);
  step.function = start;
  return step.frame_address.base != Base::none ? std::optional(step) : std::nullopt;
}

}  // namespace gpuwhy::sampling
