#include "recording/stored_telemetry.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "recording/info_codec.h"

namespace gpuwhy::recording {
namespace {

using model::SampleBatch;

// Goes through one file's batches. The file is open only for a moment, as a node may have hundreds.
class Cursor {
 public:
  explicit Cursor(const StoredTelemetry& stored) : stored_(&stored) { advance(); }

  const std::optional<SampleBatch>& batch() const { return batch_; }
  int64_t first_time() const { return first_time_; }

  void advance() {
    batch_.reset();
    while (!batch_ && next_ < stored_->offsets.size()) {
      const uint64_t offset = stored_->offsets[next_++];
      const File file = File::open_to_read(stored_->file);
      const auto block = block_at(file, offset);
      const auto payload = block ? read_payload(file, *block) : std::nullopt;
      if (payload) batch_ = decode_samples(*payload);
      if (!batch_ && damaged_++ == 0) first_damage_ = offset;
    }
    first_time_ = INT64_MAX;
    if (!batch_) return;
    for (const model::SampleSeries& series : batch_->series) {
      if (series.samples.empty()) continue;
      first_time_ = std::min(first_time_, series.samples[0].columns[model::Sample::kTimeUs]);
    }
    if (first_time_ == INT64_MAX) first_time_ = 0;
  }

  void tell_of_damage(std::vector<std::string>& warnings) const {
    if (damaged_ == 0) return;
    warnings.push_back(fmt::format("{} is damaged at byte {}; {} left out, and the rest was read",
                                   stored_->file.string(), first_damage_,
                                   count_of(damaged_, "block of telemetry is", "blocks of telemetry are")));
  }

 private:
  const StoredTelemetry* stored_;
  size_t next_ = 0;
  std::optional<SampleBatch> batch_;
  int64_t first_time_ = INT64_MAX;
  int64_t damaged_ = 0;
  uint64_t first_damage_ = 0;
};

void read_in_order(const std::string& host, const std::vector<StoredTelemetry>& files,
                   const std::function<void(const SampleBatch&)>& visit) {
  std::vector<Cursor> cursors(files.begin(), files.end());
  for (;;) {
    Cursor& earliest = *std::ranges::min_element(cursors, {}, &Cursor::first_time);
    const std::optional<SampleBatch>& batch = earliest.batch();
    if (!batch) break;
    visit(*batch);
    earliest.advance();
  }
  SampleBatch damage{host};
  for (const Cursor& cursor : cursors) cursor.tell_of_damage(damage.warnings);
  if (!damage.warnings.empty()) visit(damage);
}

}  // namespace

std::vector<model::NodeTelemetry> gather_telemetry(std::vector<FileIndex>& files) {
  std::map<std::string, std::vector<StoredTelemetry>> by_host;
  for (FileIndex& file : files) {
    if (file.telemetry.offsets.empty()) continue;
    const std::string host = Cursor(file.telemetry).batch().value_or(SampleBatch{}).host;
    by_host[host].push_back(std::move(file.telemetry));
  }
  std::vector<model::NodeTelemetry> nodes;
  nodes.reserve(by_host.size());
  for (auto& node : by_host) {
    nodes.push_back({node.first, [host = node.first, stored = std::move(node.second)](const auto& visit) {
                       read_in_order(host, stored, visit);
                     }});
  }
  return nodes;
}

}  // namespace gpuwhy::recording
