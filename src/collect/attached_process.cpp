#include "collect/attached_process.h"

#include <sys/file.h>

#include "collect/source_lines.h"
#include "recording/event_codec.h"
#include "wire/drain.h"

namespace gpuwhy::collect {
namespace {

wire::Segment checked_segment(const File& file, const Mapping& mapping) {
  if (mapping.size() < wire::kLeastSegmentBytes ||
      static_cast<wire::Header*>(mapping.data())->version != wire::kLayoutVersion) {
    throw Error("{} is not a segment", file.path().string());
  }
  return wire::Segment::over(mapping.data(), mapping.size());
}

}  // namespace

AttachedProcess::AttachedProcess(File file, uint32_t number)
    : file_(std::move(file)),
      mapping_(file_),
      segment_(checked_segment(file_, mapping_)),
      decoder_(segment_, source_line_renamer()),
      number_(number) {}

bool AttachedProcess::has_gone() const {
  return header().holds_lock != 0 && flock(file_.descriptor(), LOCK_EX | LOCK_NB) == 0;
}

void AttachedProcess::drain(recording::Writer& writer) {
  constexpr size_t kMostRowsInAChunk = wire::kChunkBytes / sizeof(wire::Point);
  wire::drain(segment_, [&](uint32_t& thread, std::string_view records) {
    if (decoder_.row_count() + kMostRowsInAChunk > recording::kRowsPerBlock) flush(writer, false);
    decoder_.decode(thread, records);
  });
}

void AttachedProcess::flush(recording::Writer& writer, bool always) {
  decoder_.describe_live();
  const model::Process& process = decoder_.process();
  writer.write_events(number_, process);
  if (always || process.row_count() > 0 || process.info.open != open_written_) {
    writer.write_info(number_, process.info);
    open_written_ = process.info.open;
  }
  decoder_.clear_rows();
}

void AttachedProcess::close(recording::Writer& writer, bool gone) {
  model::Ending& ending = decoder_.process().info.ending;
  if (gone && ending.status == model::Status::running) ending.status = model::Status::lost;
  flush(writer, true);
}

}  // namespace gpuwhy::collect
