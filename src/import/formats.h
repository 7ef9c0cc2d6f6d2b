#pragma once

#include "base/byte_stream.h"
#include "model/job.h"

namespace gpuwhy::import {

// Another profiler's file format. It is known by content, never by the file's name.
struct Format {
  const char* name;
  bool (*recognises)(std::string_view head);
  // Throws Foreign if the file turns out to be something else, and Error if it cannot be read.
  model::Part (*read)(ByteStream& stream);
};

// Files, or folders that hold a file for each rank, as one job. Throws Error.
model::Job open_files(const std::vector<Path>& paths);

// What rocprof or rocprofv3 left in a folder when `gpuwhy run` drove it, which may be nothing. Throws Error.
model::Job open_tool_folder(const Path& folder);

}  // namespace gpuwhy::import
