#include "sampling/unwinder.h"

#include <cstring>

namespace gpuwhy::sampling {
namespace {

using Base = Step::Base;

constexpr size_t kMostFrames = 256;
constexpr size_t kMostCallsKept = 16384;
constexpr uint64_t kWord = 8;
constexpr uint64_t kLongestSearch = 16384;

template <class Value>
Value value_at(std::string_view bytes, size_t offset) {
  Value value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

#if defined(__x86_64__)
constexpr bool kRecordEndsFrame = true;
constexpr uint64_t kAddressBits = ~uint64_t{0};

// Of "FF /2" with its ModRM and SIB bytes; 0 if `code` starts with something else.
size_t indirect_call_length(std::string_view code) {
  const auto modrm = value_at<uint8_t>(code, 1);
  if (code[0] != '\xFF' || (modrm >> 3 & 7) != 2) return 0;
  const int mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool no_base = ((has_sib ? value_at<uint8_t>(code, 2) : modrm) & 7) == 5;
  return 2 + (has_sib ? 1 : 0) + (mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

// `code` is the 8 bytes before `address`.
std::optional<uint64_t> call_target(std::string_view code, uint64_t address) {
  if (code[3] == '\xE8') return address + value_at<int32_t>(code, 4);
  for (size_t length = 2; length < code.size(); ++length) {
    if (indirect_call_length(code.substr(code.size() - length)) == length) return 0;
  }
  return std::nullopt;
}

// What the first "sub $N, %rsp" of a function takes for its variables.
uint64_t local_bytes(std::string_view code) {
  const size_t small = code.find("\x48\x83\xEC");
  const size_t large = code.find("\x48\x81\xEC");
  if (small == large) return 0;
  return std::max(small < large ? value_at<int8_t>(code, small + 3) : value_at<int32_t>(code, large + 3), 0);
}
#else
constexpr bool kRecordEndsFrame = false;
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;  // the rest may hold a pointer's signature

std::optional<uint64_t> call_target(std::string_view code, uint64_t /*address*/) {
  const auto instruction = value_at<uint32_t>(code, 4);
  const bool calls = instruction >> 26 == 0x25 || (instruction & 0xFEFFF000) == 0xD63F0000;  // BL, BLR
  return calls ? std::optional<uint64_t>(0) : std::nullopt;
}

uint64_t local_bytes(std::string_view /*code*/) {
  return 0;
}
#endif

}  // namespace

uint64_t Unwinder::word_at(uint64_t address) {
  const uint64_t offset = address - snapshot_->sp;
  const std::string& copy = snapshot_->stack;
  return offset < copy.size() && offset + kWord <= copy.size() ? value_at<uint64_t>(copy, offset)
                                                               : memory_.get(address);
}

Unwinder::Call Unwinder::call_before(uint64_t address) {
  if (const auto known = calls_.find(address); known != calls_.end()) return known->second;
  if (!space_.is_code(address)) return {};
  const std::string code = memory_.copy(address - kWord, kWord);
  // Where reading is refused, perf's copy of the stack is taken on trust.
  if (code.size() < kWord) return {true};
  const std::optional<uint64_t> target = call_target(code, address);
  if (calls_.size() >= kMostCallsKept) calls_.clear();
  return calls_[address] = {target.has_value(), target.value_or(0)};
}

std::optional<Unwinder::Registers> Unwinder::by_rule(const Registers& now, const Step& step) {
  std::optional<uint64_t> frame;
  const auto address_of = [&](const Step::Place& place) -> std::optional<uint64_t> {
    const std::optional<uint64_t> base = place.base == Base::sp   ? now.sp
                                         : place.base == Base::fp ? now.fp
                                                                  : frame;
    return base && place.base != Base::none ? std::optional(*base + place.offset) : std::nullopt;
  };
  frame = address_of(step.frame_address);
  if (!frame) return std::nullopt;
  if (step.indirect) frame = word_at(*frame);
  const std::optional<uint64_t> return_at = address_of(step.return_address);
  if (!return_at && !now.link) return std::nullopt;
  Registers caller{return_at ? word_at(*return_at) : *now.link, frame, now.fp};
  // In an epilogue the rule still names the place that the register was just restored from.
  const std::optional<uint64_t> fp_at = address_of(step.saved_fp);
  if (fp_at && *fp_at >= now.sp.value_or(0)) caller.fp = word_at(*fp_at);
  return caller;
}

// A frame record is the caller's frame pointer, and above it the return address.
Unwinder::Registers Unwinder::by_frame_record(uint64_t record) {
  return Registers{word_at(record + kWord),
                   kRecordEndsFrame ? std::optional(record + 2 * kWord) : std::nullopt, word_at(record)};
}

// /proc tells no frame pointer. The search for the record starts above the function's variables, in which
// earlier calls have left records of their own.
std::optional<uint64_t> Unwinder::find_frame_record(uint64_t sp, uint64_t function, const Step& step) {
  constexpr size_t kPrologueBytes = 64;
  const uint64_t saved = kRecordEndsFrame && step.saved_bytes > 2 * kWord ? step.saved_bytes - 2 * kWord : 0;
  const uint64_t lowest = (sp + saved + local_bytes(memory_.copy(function, kPrologueBytes))) & ~(kWord - 1);
  for (uint64_t record = lowest; record < lowest + kLongestSearch; record += kWord) {
    const Call call = call_before(word_at(record + kWord) & kAddressBits);
    if (!call.found) continue;
    // Further up, a direct call has to lead here, or to a stub in another binary that may.
    const Region* caller = space_.find(call.target);
    const bool may_lead_here = call.target == 0 || call.target == function || caller != space_.find(function);
    if (kRecordEndsFrame ? record == lowest || may_lead_here : word_at(record) > record) return record;
  }
  return std::nullopt;
}

std::vector<NativeFrame> Unwinder::unwind(const Snapshot& snapshot,
                                          const std::function<bool(const NativeFrame&)>& is_last) {
  snapshot_ = &snapshot;
  std::vector<NativeFrame> frames;
  Registers now{snapshot.pc, snapshot.sp, snapshot.fp, snapshot.link};
  space_.expect(now.pc);
  while (frames.size() < kMostFrames) {
    const uint64_t inside = frames.empty() ? now.pc : now.pc - 1;
    const Region* region = space_.find(inside);
    if (region == nullptr) break;
    const NativeFrame& frame = frames.emplace_back(NativeFrame{region->binary, inside - region->bias});
    const std::optional<Step> step = frame.binary->step_at(frame.address);
    if (is_last(frame) || (step && step->outermost)) break;

    std::optional<Registers> caller = step ? by_rule(now, *step) : std::nullopt;
    if (!caller && !now.fp && now.sp) {
      const uint64_t start = step ? step->function + region->bias : inside;
      now.fp = find_frame_record(*now.sp, start, step.value_or(Step{}));
    }
    if (!caller && now.fp && *now.fp >= now.sp.value_or(0)) caller = by_frame_record(*now.fp);
    if (!caller || (caller->sp && caller->sp < now.sp)) break;
    now = *caller;
    now.pc &= kAddressBits;
    if (step) space_.expect(now.pc);
    // The thread may have moved on since its registers were read.
    if (!call_before(now.pc).found) break;
  }
  return frames;
}

}  // namespace gpuwhy::sampling
