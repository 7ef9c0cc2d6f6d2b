// A recording is a folder of files, and the folder given to -o holds one such for each run.
#pragma once

#include "base/file.h"

namespace gpuwhy::recording {

constexpr const char* kDefaultFolder = "gpuwhy-runs";

struct ClaimedFile {
  std::string run_id;
  Path folder;
  File file;
};

// Creates `name` in the run's folder. If it is there already, that run is an earlier one with the same id,
// and "ID.2", "ID.3" and so on are tried. So the ranks of a repeated run meet without a lock. Throws Error.
ClaimedFile claim_file(const Path& output, const std::string& run_id, const std::string& name);

// The same, in a folder that did not exist before.
ClaimedFile claim_new_run(const Path& output, const std::string& run_id);

// A file with a name that no other writer has. Throws Error.
File create_unique_file(const Path& folder, const std::string& stem);

std::vector<Path> files_of_run(const Path& folder);

// Oldest first. What is no readable folder is passed over.
std::vector<Path> runs_in(const std::vector<Path>& outputs);

// Whether its writer has closed it.
bool is_finished(const Path& file);

}  // namespace gpuwhy::recording
