// Legacy rocprof's results.json. An event's own "pid" tells its kind, and its "args" hold all that is exact.
#include <fmt/core.h>
#include <simdjson.h>

#include "base/text.h"
#include "import/json_stream.h"
#include "import/rocprof/legacy_links.h"

namespace gpuwhy::import::rocprof {
namespace {

using Object = simdjson::dom::object;
using model::Direction;
using model::RangeKind;
using model::WorkKind;

enum Section { kMarkers = 0, kCopies = 1, kHipCalls = 2, kHsaCalls = 3 };  // GPUs follow

std::string_view text_of(Object object, std::string_view key) {
  std::string_view text;
  return object[key].get(text) == simdjson::SUCCESS ? text : "";
}

// Most are written as strings.
std::optional<int64_t> number_of(Object object, std::string_view key) {
  int64_t number = 0;
  return object[key].get(number) == simdjson::SUCCESS ? number : whole_number(text_of(object, key));
}

Direction direction_in(std::string_view name) {
  if (contains(name, "HostToDevice")) return Direction::h2d;
  if (contains(name, "DeviceToHost")) return Direction::d2h;
  return contains(name, "DeviceToDevice") ? Direction::d2d : Direction::unknown;
}

// rocprof drops the spaces from what rocminfo prints.
std::string respaced(std::string_view name) {
  std::string spaced;
  for (const std::string_view word : {"AMD", "Instinct", "Radeon"}) {
    if (!name.starts_with(word) || name == word) continue;
    spaced += fmt::format("{} ", word);
    name.remove_prefix(word.size());
  }
  return spaced.append(name);
}

class Reader {
 public:
  Reader(ByteStream& source, Reading& reading) : source_(source), json_(source), reading_(reading) {}

  void read() {
    const bool whole = read_members();
    add_hsa_copies();
    links_.apply();
    if (!whole && source_.damage().empty()) {
      reading_.part.warnings.push_back(
          fmt::format("{} is cut short or damaged at byte {}; the events before that were read",
                      source_.path().string(), json_.offset()));
    }
    reading_.note_losses(source_, skipped_, "event", fmt::format("byte {}", first_skipped_at_));
  }

 private:
  struct HsaCopy {
    int64_t pid;
    uint32_t thread;
    model::Interval when;
  };

  bool accept(char wanted) {
    if (json_.peek() != wanted) return false;
    json_.consume(1);
    return true;
  }

  std::optional<Object> parse(std::string_view text) {
    Object object;
    if (parser_.parse(text.data(), text.size(), false).get(object) == simdjson::SUCCESS) return object;
    // Names are written as they are found, tabs and all.
    std::string mended = valid_utf8(text);
    for (char& c : mended) c = static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (parser_.parse(mended).get(object) == simdjson::SUCCESS) return object;
    return std::nullopt;
  }

  bool read_members() {
    if (!accept('{')) return false;
    while (!accept('}')) {
      const auto quoted = json_.peek() == '"' ? json_.value() : std::nullopt;
      if (!quoted) return false;
      const std::string key(*quoted);
      json_.consume(key.size());
      if (!accept(':')) return false;
      if (key == "\"traceEvents\"" && accept('[')) {
        if (!read_events()) return false;
      } else if (const auto value = json_.peek() ? json_.value() : std::nullopt) {
        if (const auto system = key == "\"otherData\"" ? parse(*value) : std::nullopt)
          describe_devices(*system);
        json_.consume(value->size());
      } else {
        return false;
      }
      accept(',');
    }
    return true;
  }

  bool read_events() {
    while (!accept(']')) {
      if (accept(',')) continue;
      const auto text = json_.peek() ? json_.value() : std::nullopt;
      const auto event = text ? parse(*text) : std::nullopt;
      if (!event || !add(*event)) {
        if (!json_.peek()) return false;
        if (skipped_++ == 0) first_skipped_at_ = json_.offset();
      }
      const size_t length = event ? text->size() : length_of_malformed(text ? text->size() : 0);
      if (length == 0) return false;
      json_.consume(length);
    }
    return true;
  }

  // A stray quote in a name hides where its event ends, but rocprof begins each on a new line.
  size_t length_of_malformed(size_t by_brackets) {
    constexpr size_t kLookAhead = 256 << 10;
    const size_t next = json_.window(kLookAhead).find("\n,{");
    return next != std::string_view::npos ? next : by_brackets;
  }

  // False if it had to be left out.
  bool add(Object event) {
    const std::string_view phase = text_of(event, "ph");
    if (phase == "s" || phase == "t") note_arrow(event, phase == "s");
    if (phase != "X") return true;
    Object args;
    const auto section = number_of(event, "pid");
    if (!section || event["args"].get(args) != simdjson::SUCCESS) return false;
    const auto when = usable(number_of(args, "BeginNs"), number_of(args, "EndNs"));
    const auto pid = number_of(args, "pid");
    if (!when || !pid) return false;
    const auto thread = fitted<uint32_t>(number_of(args, "tid"));
    const std::string_view name = text_of(args, "Name");

    if (const std::string_view kernel = text_of(args, "KernelName"); !kernel.empty()) {
      const auto number = [&](const char* key) { return number_of(args, key); };
      add_dispatch(
          {kernel, *when, pid, thread, number("gpu-id"), number("queue-id"), number("grd"), number("wgr"),
           number("lds"), number("arch_vgpr") ? number("arch_vgpr") : number("vgpr"), number("DispatchNs")},
          reading_);
    } else if (*section == kMarkers) {
      // A mark is given one nanosecond, and a start/stop range lane 0.
      const RangeKind kind = number_of(event, "tid") == 0 ? RangeKind::process_region : RangeKind::region;
      const bool is_mark = when->length() <= 1;
      reading_.processes[*pid].add_range(name, {when->start, is_mark ? when->start : when->end}, thread,
                                         is_mark ? RangeKind::mark : kind);
    } else if (name == kDispatchCall ||
               contains(name, "<barrier packet>")) {  // NOLINT(bugprone-branch-clone)
      // The one comes with its kernel, and the other is no work.
    } else if (*section == kHipCalls || *section == kHsaCalls) {
      reading_.processes[*pid].add_call(name, *when, thread);
      links_.note_call(reading_.processes[*pid], text_of(args, "args"));
    } else if (const auto agent = number_of(args, "dev-id")) {
      const int64_t stream = number_of(args, "stream-id").value_or(0);
      const WorkKind moved = contains(name, "Fill") ? WorkKind::fill : WorkKind::copy;
      ProcessBuilder& builder = reading_.processes[*pid];
      model::Work& work = builder.add_work(*section == kCopies ? moved : WorkKind::kernel, name, *when,
                                           *agent, Lane::stream, stream);
      if (work.kind == WorkKind::copy) work.direction = direction_in(name);
      links_.note_work(builder, thread, stream);
    } else if (*section == kCopies) {
      hsa_copies_.push_back({*pid, thread, *when});
    } else {
      return false;
    }
    return true;
  }

  // The two ends of an arrow follow each other. Those that leave a GPU stand for waits.
  void note_arrow(Object event, bool begins) {
    const auto lane = number_of(event, "tid");
    const auto time_us = number_of(event, "ts");
    if (!begins && arrow_start_ && lane && time_us) {
      links_.note_arrow(arrow_start_->first, arrow_start_->second, *lane, *time_us);
    }
    const int64_t section = number_of(event, "pid").value_or(kMarkers);
    arrow_start_.reset();
    if (begins && time_us && (section == kHipCalls || section == kHsaCalls)) {
      arrow_start_.emplace(fitted<uint32_t>(lane), *time_us);
    }
  }

  // --hsa-trace gives a copy no device, so it goes to the first that its process used.
  void add_hsa_copies() {
    for (const HsaCopy& copy : hsa_copies_) {
      ProcessBuilder& builder = reading_.processes[copy.pid];
      builder.add_work(WorkKind::copy, "async-copy", copy.when, builder.first_agent().value_or(0),
                       Lane::copies, 0);
      links_.note_work(builder, copy.thread, copy.thread);
    }
  }

  // Keys read "Agent3.Uuid".
  void describe_devices(Object system) {
    for (int agent = 1;; ++agent) {
      const auto fact = [&](const char* name) {
        return respaced(text_of(system, fmt::format("Agent{}.{}", agent, name)));
      };
      if (fact("DeviceType").empty()) return;
      describe_agent(fact, reading_);
    }
  }

  ByteStream& source_;
  JsonStream json_;
  Reading& reading_;
  simdjson::dom::parser parser_;
  LegacyLinks links_;
  std::optional<std::pair<uint32_t, int64_t>> arrow_start_;
  std::vector<HsaCopy> hsa_copies_;
  int64_t skipped_ = 0;
  uint64_t first_skipped_at_ = 0;
};

}  // namespace

void read_legacy_trace(ByteStream& source, Reading& reading) {
  Reader(source, reading).read();
}

}  // namespace gpuwhy::import::rocprof
