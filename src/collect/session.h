#pragma once

#include "collect/mapping.h"
#include "wire/segment.h"

namespace gpuwhy::collect {

// A private folder in shared memory, where agents find the collector and leave their segments.
class Session {
 public:
  // Also removes this user's sessions whose collectors were killed. Throws Error.
  Session();

  const Path& folder() const { return folder_.path; }
  wire::Control& control() const { return *static_cast<wire::Control*>(mapping_.data()); }

 private:
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    ~Folder();
    Path path;
  };

  Folder folder_;
  File control_file_;
  Mapping mapping_;
};

}  // namespace gpuwhy::collect
