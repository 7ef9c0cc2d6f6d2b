// A profiler that does the least possible: a rival for CUPTI, as torch.profiler is, and the benchmark's
// floor.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

extern "C" {
int cuptiSubscribe(void**, void (*)(void*, uint32_t, uint32_t, const void*), void*);
int cuptiEnableCallback(uint32_t, void*, uint32_t, uint32_t);
int cuptiGetTimestamp(uint64_t*);
int cuptiActivityRegisterCallbacks(void (*)(uint8_t**, size_t*, size_t*),
                                   void (*)(void*, uint32_t, uint8_t*, size_t, size_t));
int cuptiActivityRegisterTimestampCallback(uint64_t (*)());
int cuptiActivityEnable(uint32_t);
int cuptiActivityFlushAll(uint32_t);
int cuptiActivityGetNextRecord(uint8_t*, size_t, uint8_t**);
}

namespace {

constexpr size_t kBufferBytes = 256 << 10;
constexpr size_t kBuffers = 32;
alignas(8) uint8_t buffers[kBuffers][kBufferBytes];
std::atomic<size_t> lent = 0;
std::atomic<long> records = 0;
std::atomic<long> foreign_buffers = 0;

void on_call(void* /*data*/, uint32_t domain, uint32_t /*id*/, const void* /*details*/) {
  uint64_t stamp = 0;
  if (domain == 2) cuptiGetTimestamp(&stamp);
}

void lend(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = buffers[lent++ % kBuffers];
  *bytes = kBufferBytes;
  *most_records = 0;
}

void take(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/, size_t used) {
  if (buffer < buffers[0] || buffer > buffers[kBuffers - 1]) ++foreign_buffers;
  long count = 0;
  for (uint8_t* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) ++count;
  records += count;
}

}  // namespace

extern "C" int InitializeInjection() {
  cuptiActivityRegisterTimestampCallback([] { return uint64_t{1}; });
  void* subscriber = nullptr;
  const int result = cuptiSubscribe(&subscriber, on_call, nullptr);
  std::printf("profiler subscribed: %d\n", result);
  for (uint32_t id = 0; result == 0 && id < 2048; ++id) {
    for (const uint32_t domain : {1U, 2U}) cuptiEnableCallback(1, subscriber, domain, id);
  }
  cuptiActivityRegisterCallbacks(lend, take);
  cuptiActivityEnable(10);
  std::atexit([] {
    cuptiActivityFlushAll(1);
    std::printf("profiler got %ld records, %ld foreign buffers\n", records.load(), foreign_buffers.load());
  });
  return 1;
}
