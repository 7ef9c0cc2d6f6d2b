/* Does what each argument says, in order. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hip.h"
#include "roctx.h"

static void leave(int signal) {
  exit(100 + signal);  // NOLINT(bugprone-signal-handler): the tool writes its files at exit
}

int main(int count, char** words) {
  for (char** word = words + 1; word < words + count; ++word) {
    char* value = strchr(*word, ':');
    if (value != NULL) *value++ = '\0';
    const int number = value != NULL ? atoi(value) : 0;
    if (strcmp(*word, "launch") == 0) hipLaunchKernel(value, 2000000);
    if (strcmp(*word, "copy") == 0) hipMemcpy(number);
    if (strcmp(*word, "sync") == 0) hipDeviceSynchronize();
    if (strcmp(*word, "push") == 0) roctxRangePushA(value);
    if (strcmp(*word, "pop") == 0) roctxRangePop();
    if (strcmp(*word, "out") == 0) puts(value);
    if (strcmp(*word, "err") == 0) fprintf(stderr, "%s\n", value);
    const char* setting = value != NULL ? getenv(value) : NULL;
    if (strcmp(*word, "env") == 0) puts(setting != NULL ? setting : "unset");
    if (strcmp(*word, "read") == 0) putchar(getchar());
    if (strcmp(*word, "catch") == 0) signal(number, leave);
    if (strcmp(*word, "raise") == 0) raise(number);
    if (strcmp(*word, "exit") == 0) exit(number);
    if (strcmp(*word, "_exit") == 0) _exit(number);
    fflush(stdout);
  }
  return 0;
}
