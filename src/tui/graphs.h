// A GPU's past as pictures, a sample to a column, the newest on the right. What is absent stays blank.
#pragma once

#include "tui/node_state.h"
#include "tui/screen.h"

namespace gpuwhy::tui {

std::string_view title_of(size_t series);  // "Utilisation"; a series is an index of kGraphed
std::string rule(const Screen& screen, int width);

// The value at the top of a graph: the GPU's limit, or the highest of the last `columns` samples.
double ceiling_of(const GpuState& gpu, size_t series, int columns);

void draw_bars(Screen& screen, Area area, const GpuState& gpu, size_t series, double ceiling);

// A title with the present value, the bars, and a time axis that marks throttling with "!".
void draw_graph(Screen& screen, Area area, const GpuState& gpu, size_t series, double ceiling,
                std::string_view title, Ink title_ink);

}  // namespace gpuwhy::tui
