// replay_power PERIOD_NS AVERAGING_NS: takes lines of "power TIME_NS WATTS" and "window BEGIN_NS END_NS", and
// prints for each window: joules, low, high, too short.
#include <cstdio>
#include <cstdlib>

#include "model/energy.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  gpuwhy::EnergySeries series({std::strtol(argv[1], nullptr, 10), std::strtol(argv[2], nullptr, 10)});
  for (char line[200]; std::fgets(line, sizeof line, stdin) != nullptr;) {
    const std::string_view text = line;
    char* rest = nullptr;
    gpuwhy::Reading reading;
    reading.time_ns = std::strtol(line + text.find(' '), &rest, 10);
    if (text.starts_with("power")) {
      reading.set(gpuwhy::Metric::power_w, std::strtod(rest, nullptr));
      series.add(reading);
      continue;
    }
    const gpuwhy::Energy energy = series.during({reading.time_ns, std::strtol(rest, nullptr, 10)});
    if (!energy.known()) {
      std::fputs(energy.absence.data(), stderr);
      return 1;
    }
    std::printf("%f %f %f %d\n", energy.joules, energy.low_j, energy.high_j, energy.too_short ? 1 : 0);
  }
}
