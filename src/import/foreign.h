#pragma once

#include "base/error.h"

namespace gpuwhy::import {

// The file is no trace. That is an error if the user named it, and nothing special in a folder.
class Foreign : public Error {
 public:
  using Error::Error;
};

}  // namespace gpuwhy::import
