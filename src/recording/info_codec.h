// The payloads of `run`, `process` and `telemetry` blocks, as protobuf messages. Unknown fields are passed
// over.
#pragma once

#include "model/job.h"

namespace gpuwhy::recording {

std::string encode_command(const model::Command& command);
std::string encode_process_info(const model::ProcessInfo& info);
std::string encode_samples(const model::SampleBatch& batch);

// Nothing if the payload is malformed.
std::optional<model::Command> decode_command(std::string_view payload);
std::optional<model::ProcessInfo> decode_process_info(std::string_view payload);
std::optional<model::SampleBatch> decode_samples(std::string_view payload);

}  // namespace gpuwhy::recording
