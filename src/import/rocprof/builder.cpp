#include "import/rocprof/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "import/json_stream.h"
#include "import/runtime_calls.h"
#include "model/kernel_name.h"

namespace gpuwhy::import::rocprof {
namespace {

constexpr size_t kMostDevices = 4096;

CsvHeader header_of(const ByteStream& source, std::initializer_list<std::string_view> columns) {
  std::optional<CsvHeader> header = CsvHeader::find(source.head(), columns);
  if (!header) throw Error("{} changed while it was read; try again", source.path().string());
  return *header;
}

}  // namespace

std::optional<model::Interval> usable(std::optional<int64_t> start, std::optional<int64_t> end) {
  if (!start || !end || *start <= 0 || !model::plausible(*start, *end)) return std::nullopt;
  return model::Interval{*start, *end};
}

uint32_t blocks_in(std::optional<int64_t> items, std::optional<int64_t> block) {
  return items > 0 && block > 0 ? fitted<uint32_t>((*items - 1) / *block + 1) : 0;
}

void ProcessBuilder::extend_life(model::Interval when) {
  life_ = life_ ? model::Interval{std::min(life_->start, when.start), std::max(life_->end, when.end)} : when;
}

model::Call& ProcessBuilder::add_call(std::string_view name, model::Interval when, uint32_t thread) {
  extend_life(when);
  threads_.insert(thread);
  const model::StringId id = process_.strings.intern(name);
  const auto [kind, is_new] = call_kinds_.try_emplace(id);
  if (is_new) kind->second = kind_of_call(name);
  process_.calls.push_back(
      {.start = when.start, .end = when.end, .name = id, .thread = thread, .kind = kind->second});
  return process_.calls.end()[-1];
}

void ProcessBuilder::add_range(std::string_view name, model::Interval when, uint32_t thread,
                               model::RangeKind kind) {
  extend_life(when);
  threads_.insert(thread);
  process_.ranges.push_back({when.start, when.end, process_.strings.intern(name), thread, kind});
}

model::Work& ProcessBuilder::add_work(model::WorkKind kind, std::string_view name, model::Interval when,
                                      int64_t agent, Lane lane, int64_t lane_number) {
  extend_life(when);
  const model::StringId written = written_names_.intern(name);
  if (written == plain_names_.size()) {
    plain_names_.push_back(process_.strings.intern(model::plain_kernel_name(name)));
  }
  const auto device =
      static_cast<uint16_t>(std::find(agents_.begin(), agents_.end(), agent) - agents_.begin());
  if (device == agents_.size() && device < kMostDevices) agents_.push_back(agent);
  process_.work.push_back(
      {.start = when.start,
       .end = when.end,
       .bytes = model::kUnknownBytes,
       .name = plain_names_[written],
       .stream = streams_.try_emplace({device, lane, lane_number}, streams_.size() + 1).first->second,
       .device = device,
       .kind = kind});
  return process_.work.end()[-1];
}

model::Rank ProcessBuilder::finish(const std::map<int64_t, model::Device>& devices) {
  model::ProcessInfo& info = process_.info;
  for (const int64_t agent : agents_) {
    const auto described = devices.find(agent);
    info.devices.push_back(described != devices.end() ? described->second : model::Device{.ordinal = agent});
    info.devices.back().vendor = "amd";
  }
  const model::Interval life = life_.value_or(model::Interval{});
  info.ending = {model::Status::imported};
  info.start_ns = life.start;
  info.last_seen_ns = life.end;
  model::Rank rank{info.rank, info.host, info.ending, life};
  rank.processes.push_back(std::move(process_));
  return rank;
}

void Reading::note_losses(const ByteStream& source, int64_t skipped, std::string_view unit,
                          std::string_view first_at) {
  const std::string path = source.path().string();
  if (!source.damage().empty()) {
    part.warnings.push_back(
        fmt::format("{}: {}; the {}s that are whole were read", path, source.damage(), unit));
  }
  if (skipped == 0) return;
  part.events_lost += skipped;
  part.warnings.push_back(
      fmt::format("{}: left out {} cut short, malformed or without usable times, the first at {}", path,
                  count_of(skipped, unit), first_at));
}

TimedRows::TimedRows(ByteStream& source, std::string_view text_column, std::string_view start,
                     std::string_view end)
    : source_(source),
      header_(header_of(source, {text_column, start, end})),
      rows_(source, header_, header_.column(text_column)),
      start_(header_.column(start)),
      end_(header_.column(end)) {}

std::optional<int64_t> TimedRows::time(std::optional<size_t> column) const {
  if (const auto whole = number(column)) return whole;
  const std::string_view field = text(column);
  if (!contains(field, "E+") && !contains(field, "e+")) return scaled_integer(field, 0);
  throw Error("{}: the time {} at line {} was rounded, as spreadsheets do; give the file as it was written",
              source_.path().string(), field, rows_.line());
}

bool TimedRows::next() {
  while (rows_.next()) {
    const auto when = usable(time(start_), time(end_));
    // A start that has lost its last digits would still lie before its end.
    if (when && !(rows_.unterminated() && when->start < when->end / 2)) {
      when_ = *when;
      return true;
    }
    rows_.skip();
  }
  return false;
}

void TimedRows::finish(Reading& reading) const {
  reading.note_losses(source_, rows_.skipped(), "row", fmt::format("line {}", rows_.first_skipped_line()));
}

}  // namespace gpuwhy::import::rocprof
