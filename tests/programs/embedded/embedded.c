/* The C API, used well and badly, from a program without a C++ run-time. It needs a GPU at 500 W. */
#include <gpuwhy/gpuwhy.h>
#include <gpuwhy/monitor.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition)

static void check(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "not so: %s\n%s\n", condition, gpuwhy_last_error());
  exit(1);
}

static int is_mapped(const char* name) {
  char line[1000];
  int found = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  if (maps == NULL) return -1;
  while (fgets(line, sizeof line, maps) != NULL) found |= strstr(line, name) != NULL;
  fclose(maps);
  return found;
}

static int edges = 0;

static int on_edge(void* result) {
  ++edges;
  return *(int*)result;
}

static void misuse(gpuwhy_monitor* gpu) {
  const char* key = "watts";
  gpuwhy_value value;
  gpuwhy_monitor* other = gpu;
  gpuwhy_window* window = NULL;
  const gpuwhy_energy* energy = NULL;
  CHECK(gpuwhy_monitor_open(99, &other) == GPUWHY_NO_DEVICE && other == NULL);
  CHECK(gpuwhy_monitor_open(0, NULL) == GPUWHY_BAD_ARGUMENT);
  CHECK(gpuwhy_monitor_read(NULL, &key, 1, &value) == GPUWHY_BAD_ARGUMENT);
  CHECK(gpuwhy_monitor_read(gpu, &key, 1, &value) == GPUWHY_BAD_ARGUMENT);
  CHECK(strstr(gpuwhy_last_error(), "'watts'") != NULL);
  CHECK(gpuwhy_window_begin(gpu, NULL, &window) == GPUWHY_BAD_ARGUMENT);
  CHECK(gpuwhy_window_end(NULL) == GPUWHY_BAD_ARGUMENT);
  gpuwhy_window_free(NULL);
  gpuwhy_monitor_close(NULL);

  CHECK(gpuwhy_window_begin(gpu, "abandoned", &window) == GPUWHY_OK);
  CHECK(gpuwhy_window_energy(window, &energy) == GPUWHY_BAD_ARGUMENT);
  CHECK(gpuwhy_window_count(window, "tokens", NAN) == GPUWHY_BAD_ARGUMENT);
  gpuwhy_window_free(window);
}

int main(void) {
  const char* keys[] = {"power_w", "hotspot_temperature_c"};
  gpuwhy_value values[2];
  gpuwhy_monitor* gpu = NULL;
  gpuwhy_window* window = NULL;
  gpuwhy_window* refused = NULL;
  const gpuwhy_device* device = NULL;
  const gpuwhy_energy* energy = NULL;
  int hook_result = 0;
  int64_t ns = 0;

  gpuwhy_region_push("load");
  gpuwhy_count("load", "files", 3);
  gpuwhy_region_pop();
  CHECK(!is_mapped("libgpuwhy-telemetry"));
  CHECK(chdir("/") == 0);
  CHECK(gpuwhy_monitor_open(0, &gpu) == GPUWHY_OK);
  CHECK(is_mapped("libgpuwhy-telemetry"));

  CHECK(gpuwhy_monitor_device(gpu, &device) == GPUWHY_OK);
  printf("%s\n", device->name);
  CHECK(gpuwhy_monitor_read(gpu, keys, 2, values) == GPUWHY_OK);
  CHECK(values[0].value == 500 && values[0].absence == NULL);
  CHECK(isnan(values[1].value) && strcmp(values[1].absence, "not_supported") == 0);
  misuse(gpu);

  CHECK(gpuwhy_monitor_set_hook(gpu, on_edge, &hook_result) == GPUWHY_OK);
  CHECK(gpuwhy_window_begin(gpu, "decode", &window) == GPUWHY_OK && edges == 1);
  CHECK(gpuwhy_window_count(window, "tokens", 128) == GPUWHY_OK);
  usleep(50000);
  hook_result = 7;
  CHECK(gpuwhy_window_begin(gpu, "refused", &refused) == GPUWHY_HOOK_FAILED && refused == NULL);
  gpuwhy_monitor_close(gpu);
  CHECK(gpuwhy_window_end(window) == GPUWHY_HOOK_FAILED && edges == 3);
  CHECK(gpuwhy_window_end(window) == GPUWHY_OK && edges == 3);
  CHECK(gpuwhy_window_energy(window, &energy) == GPUWHY_OK && energy->absence == NULL);
  CHECK(gpuwhy_window_duration(window, &ns) == GPUWHY_OK);
  CHECK(energy->low_j <= 500e-9 * (double)ns && 500e-9 * (double)ns <= energy->high_j);
  gpuwhy_window_free(window);
  return 0;
}
