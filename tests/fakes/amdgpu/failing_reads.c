// Preloaded, it lets plain files fail as sysfs attributes do: they open, and the read fails or never returns.
// Such a file holds "!errno N" or "!hang".
#ifndef _GNU_SOURCE
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#endif
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
ssize_t pread(int descriptor, void* into, size_t most, off_t offset) {
  for (;;) {
    const ssize_t got = syscall(SYS_pread64, descriptor, into, most, offset);
    if (got > 7 && memcmp(into, "!errno ", 7) == 0) {
      errno = (int)strtol((const char*)into + 7, NULL, 10);
      return -1;
    }
    if (got < 5 || memcmp(into, "!hang", 5) != 0) return got;
    usleep(20000);
  }
}

ssize_t pread64(int descriptor, void* into, size_t most, off64_t offset) __attribute__((alias("pread")));

// What _FORTIFY_SOURCE makes of pread.
ssize_t __pread_chk(int descriptor, void* into, size_t most, off_t offset, size_t room) {
  if (most > room) abort();
  return pread(descriptor, into, most, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
