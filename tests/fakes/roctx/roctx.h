/* A stand-in for AMD's libroctx64, with its documented results and its symbol version. */
#ifndef FAKE_ROCTX_H
#define FAKE_ROCTX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void roctxMarkA(const char* message);
int roctxRangePushA(const char* message); /* the level that it starts at, from 0 */
int roctxRangePop(void);                  /* the level that it started at, or negative */
uint64_t roctxRangeStartA(const char* message);
void roctxRangeStop(uint64_t id);

/* Not AMD's: how many calls reached the library, where another tool would have seen them. */
long fake_roctx_calls(void);

#ifdef __cplusplus
}
#endif

#endif
