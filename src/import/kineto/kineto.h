// PyTorch profiler (Kineto) traces: Chrome's trace JSON, from NVIDIA or AMD, 2021 onward.
#pragma once

#include "base/byte_stream.h"
#include "model/job.h"

namespace gpuwhy::import::kineto {

bool recognises(std::string_view head);
model::Part read(ByteStream& stream);

}  // namespace gpuwhy::import::kineto
