// Metrics, and the reasons for their absence, in words and in JSON.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/metrics.h"
#include "render/json_writer.h"
#include "render/text_layout.h"

namespace gpuwhy::render {

std::string metric_heading(Metric metric);                         // "memory_used", "pcie_tx/s"
std::string format_metric(Metric metric, double value);            // "312 W", "1410 MHz"
std::string format_metric(Metric metric, const Reading& reading);  // "-" if it is absent
std::string format_memory(const Reading& reading);                 // "61.2/80.0 GiB"
std::string format_power(const Reading& reading);                  // "312/700 W"
std::string throttle_words(const Reading& reading);  // "too hot, at its power cap"; empty for none

// A GPU's name without its maker, and with the kind of its partition: "H100 PCIe MIG 1g.10gb". Printable.
std::string display_name(std::string_view name, std::string_view partition_kind);

// The first row holds headings. `alignments` has l or r for each column, and one column gives way to the
// width.
void add_columns(TextLayout& text, const std::vector<std::vector<std::string>>& rows,
                 std::string_view alignments, size_t yielding_column);

// The reason, if all the metrics are absent for the same one.
std::optional<Absence> common_absence(const Reading& reading, std::span<const Metric> metrics);

// "0-3,6,h0-h2"
std::string list_labels(const std::vector<std::string>& labels);

// Gathers absent values, to say each reason once.
class AbsenceNotes {
 public:
  // `what` holds the names of the values that this GPU lacks for this reason; empty for all of them.
  void add(const std::string& gpu, Absence why, const std::string& what);
  void add(const std::string& gpu, const Reading& reading, std::span<const Metric> metrics);
  bool empty() const { return gaps_.empty(); }
  std::vector<std::string> sentences() const;

 private:
  struct Gap {
    Absence why;
    std::string what;
    std::vector<std::string> gpus;
  };
  std::vector<Gap> gaps_;
};

// A member for each metric, null if it is absent, and then `absent` with the reasons.
void write_reading(JsonWriter& json, const Reading& reading, std::span<const Metric> metrics);
void write_absent(JsonWriter& json, const Reading& reading, std::span<const Metric> metrics);

}  // namespace gpuwhy::render
