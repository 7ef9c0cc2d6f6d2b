#define _GNU_SOURCE
#include "settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { kMostOwners = 80 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Owner* owners[kMostOwners];
static int owner_count;
static off_t taken;

Owner* find_owner(const char* name) {
  for (int i = 0; i < owner_count; ++i) {
    if (strcmp(owners[i]->name, name) == 0) return owners[i];
  }
  return NULL;
}

static int position_of(const Owner* owner, const char* key) {
  int i = 0;
  while (i < owner->setting_count && strcmp(owner->settings[i].key, key) != 0) ++i;
  return i;
}

const char* setting(const Owner* owner, const char* key) {
  if (owner == NULL) return NULL;
  const int i = position_of(owner, key);
  return i == owner->setting_count || strcmp(owner->settings[i].value, "N/A") == 0 ? NULL
                                                                                   : owner->settings[i].value;
}

static void take_line(const char* line) {
  char name[24], key[64], value[512];
  if (sscanf(line, "%23s %63s %511[^\n]", name, key, value) != 3) return;
  Owner* owner = find_owner(name);
  if (owner == NULL) {
    if (owner_count == kMostOwners || (owner = calloc(1, sizeof *owner)) == NULL) abort();
    strcpy(owner->name, name);
    owners[owner_count++] = owner;
  }
  if (owner->item_count == kMostItems || owner->setting_count == kMostSettings) abort();
  Setting* place =
      key[0] == '+' ? &owner->items[owner->item_count++] : &owner->settings[position_of(owner, key)];
  if (place == &owner->settings[owner->setting_count]) ++owner->setting_count;
  free(place->key);
  free(place->value);
  *place = (Setting){strdup(key), strdup(value)};
}

static void take_new_lines(void) {
  static char* path;
  const char* named = path == NULL ? getenv("STAND_IN_NVML") : NULL;
  if (named != NULL) path = strdup(named);
  struct stat status;
  if (path == NULL || setting(find_owner("system"), "frozen") != NULL) return;
  if (stat(path, &status) != 0 || status.st_size <= taken) return;
  FILE* file = fopen(path, "re");
  if (file == NULL) return;
  fseeko(file, taken, SEEK_SET);
  char line[1024];
  while (fgets(line, sizeof line, file) != NULL && strchr(line, '\n') != NULL) {
    take_line(line);
    taken += (off_t)strlen(line);
  }
  fclose(file);
}

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

void lock_settings(void) {
  lock();
  take_new_lines();
}

void unlock_settings(void) {
  pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(lock, unlock_settings, unlock_settings);
}
