#pragma once

#include "analysis/report.h"
#include "render/text_layout.h"

namespace gpuwhy::render {

void write_tables(const analysis::Report& report, TextLayout& layout);

}  // namespace gpuwhy::render
