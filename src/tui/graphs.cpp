#include "tui/graphs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "render/metric_text.h"

namespace gpuwhy::tui {
namespace {

struct Look {
  std::string_view title;
  Ink ink;
  std::optional<Metric> limit;
};
constexpr Look kLooks[kGraphedCount] = {{"Utilisation", Ink::green},
                                        {"Power", Ink::magenta, Metric::power_cap_w},
                                        {"Memory", Ink::cyan, Metric::memory_total_bytes},
                                        {"Temperature", Ink::magenta},
                                        {"Clock", Ink::cyan, Metric::max_clock_hz},
                                        {"SMs active", Ink::green},
                                        {"Tensor pipes", Ink::green},
                                        {"Memory activity", Ink::cyan},
                                        {"PCIe", Ink::magenta},
                                        {"Links out", Ink::magenta}};

size_t columns_of(const GpuState& gpu, int width) {
  return std::min(gpu.history.size(), static_cast<size_t>(std::max(width, 0)));
}

std::string format_age(int64_t ns) {
  const int64_t seconds = (ns + kSecond / 2) / kSecond;
  if (seconds < 120) return fmt::format("{}s ago", seconds);
  return seconds < 7200 ? fmt::format("{}m ago", (seconds + 30) / 60)
                        : fmt::format("{}h ago", (seconds + 1800) / 3600);
}

}  // namespace

std::string_view title_of(size_t series) {
  return kLooks[series].title;
}

std::string rule(const Screen& screen, int width) {
  std::string text;
  for (int i = 0; i < width; ++i) text += screen.has_blocks() ? "─" : "-";
  return text;
}

double ceiling_of(const GpuState& gpu, size_t series, int columns) {
  const Unit unit = info_of(kGraphed[series]).unit;
  double highest = unit == Unit::percent || unit == Unit::celsius ? 100 : 0;
  if (const std::optional<Metric> limit = kLooks[series].limit) highest = gpu.now.value(*limit).value_or(0);
  for (size_t age = 0; age < columns_of(gpu, columns); ++age) {
    highest = std::max<double>(highest, gpu.history.ago(age).values[series].value_or(0));
  }
  if (unit != Unit::bytes_per_second) return highest;
  // A round number, so that the whole graph is not drawn anew with each sample, nor noise magnified.
  const double decade = std::pow(10, std::floor(std::log10(std::max(highest, 1e8))));
  return decade * (highest <= decade ? 1 : highest <= 2 * decade ? 2 : highest <= 5 * decade ? 5 : 10);
}

void draw_bars(Screen& screen, Area area, const GpuState& gpu, size_t series, double ceiling) {
  static constexpr std::string_view kBlocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  static constexpr std::string_view kLetters[] = {".", ".", ":", ":", "=", "#", "#", "#"};
  if (area.height < 1) return;
  const int steps = 8 * area.height - 1;  // leaves a gap to the line above
  const bool shows_throttling = kGraphed[series] != Metric::memory_used_bytes;
  for (size_t age = 0; age < columns_of(gpu, area.width); ++age) {
    const History::Sample& sample = gpu.history.ago(age);
    const std::optional<float> value = sample.values[series];
    if (!value) continue;
    const int x = area.x + area.width - 1 - static_cast<int>(age);
    int y = area.y + area.height - 1;
    int eighths =
        static_cast<int>(std::lround(std::clamp(*value / std::max(ceiling, 1.0), 0.0, 1.0) * steps));
    if (eighths == 0) screen.put(x, y, 1, "_", Ink::faint);
    for (; eighths > 0; eighths -= 8) {
      const int glyph = std::min(eighths, 8) - 1;
      screen.put(x, y--, 1, screen.has_blocks() ? kBlocks[glyph] : kLetters[glyph],
                 sample.throttled && shows_throttling ? Ink::yellow : kLooks[series].ink);
    }
  }
}

void draw_graph(Screen& screen, Area area, const GpuState& gpu, size_t series, double ceiling,
                std::string_view title, Ink title_ink) {
  const Metric metric = kGraphed[series];
  const int end = area.x + area.width;
  const int top = area.take_top(1).y;
  int x = screen.put(area.x, top, area.width, title, title_ink) + 1;
  if (const std::optional<Absence> why = gpu.now.absence(metric)) {
    screen.put(x, top, end - x, key_of(*why), gpu.failure() ? Ink::red : Ink::faint);
  } else {
    x = screen.put(x, top, end - x, render::format_metric(metric, gpu.now), Ink::bold);
    const std::string scale = "0-" + render::format_metric(metric, ceiling);
    if (info_of(metric).unit != Unit::percent && x + static_cast<int>(scale.size()) < end) {
      screen.put_right(end, top, scale, Ink::faint);
    }
  }
  if (area.height >= 3) {
    const int y = area.take_bottom(1).y;
    screen.put(area.x, y, area.width, rule(screen, area.width), Ink::faint);
    const size_t columns = columns_of(gpu, area.width);
    for (size_t age = 0; age < columns; ++age) {
      if (gpu.history.ago(age).throttled) screen.put(end - 1 - static_cast<int>(age), y, 1, "!", Ink::yellow);
    }
    if (columns >= 12) {
      const std::string age = format_age(gpu.history.ago(0).time_ns - gpu.history.ago(columns - 1).time_ns);
      screen.put(end - static_cast<int>(columns), y, area.width, age + " ", Ink::faint);
    }
  }
  draw_bars(screen, area, gpu, series, ceiling);
}

}  // namespace gpuwhy::tui
