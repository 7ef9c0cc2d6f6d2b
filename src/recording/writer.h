#pragma once

#include <memory>

#include "base/file.h"
#include "model/job.h"
#include "wire/block.h"

struct ZSTD_CCtx_s;

namespace gpuwhy::recording {

// The one writer of one file of a recording. Each call appends whole blocks, or throws Error.
class Writer {
 public:
  explicit Writer(File file);

  void write_command(const model::Command& command);
  // `number` tells this file's processes apart.
  void write_info(uint32_t number, const model::ProcessInfo& info);
  void write_events(uint32_t number, const model::Process& process);
  void write_samples(const model::SampleBatch& batch);
  void write_end();

 private:
  void write_block(wire::BlockType type, uint32_t process, uint32_t events, std::string_view payload);

  File file_;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::string block_;
  uint64_t events_ = 0;
};

}  // namespace gpuwhy::recording
