// The state of the pretend machine: the file that STAND_IN_NVML names, which tests/nvml.py writes and
// explains. Each line is "OWNER KEY VALUE". The file only grows, and what is added counts from the next call
// on.
#pragma once

#pragma GCC visibility push(hidden)

enum { kMostSettings = 96, kMostItems = 4096 };

typedef struct {
  char* key;
  char* value;
} Setting;

// "system", "gpu0" or "gpu0.mig1". A later value replaces an earlier one, except under keys that start with
// "+", which make a list.
typedef struct {
  char name[24];
  int setting_count, item_count;
  Setting settings[kMostSettings];
  Setting items[kMostItems];
} Owner;

// All else is to be called between these two.
void lock_settings(void);
void unlock_settings(void);

Owner* find_owner(const char* name);
const char* setting(const Owner* owner, const char* key);  // NULL if it is missing or N/A

#pragma GCC visibility pop
