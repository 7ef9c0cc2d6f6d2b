// Plays a script of one call and its work to the stand-in CUDA driver, now and on this thread.
#include <unistd.h>

#include "driver.h"

extern "C" void fake_cuda_play(const char* script) {
  static uint64_t correlation = 0;
  cuInit(0);
  // CUPTI's records point to the names until the very end.
  static auto& played = *new std::vector<std::vector<replay::Event>>;
  std::vector<replay::Event>& events = played.emplace_back(replay::read_script(script));
  if (events.size() != 2) return;
  events[0].correlation = events[1].correlation = ++correlation;
  const replay::Event* work[] = {&events[1]};
  stand_in::call(events[0], work, replay::now_ns(CLOCK_REALTIME));
  usleep(events[1].end / 1000 + 1);
}
