// Someone else's tool for OpenMP, OpenACC and Kokkos. It says when it is started or called.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#include <omp-tools.h>

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device, ompt_data_t* task,
                      ompt_id_t id, const void* return_address) {
  Dl_info caller;
  if (dladdr(return_address, &caller) != 0) printf("tool: called from %s\n", caller.dli_fname);
}

static int initialize(ompt_function_lookup_t look_up, int device, ompt_data_t* data) {
  if (getenv("TOOL_WANTS_TARGETS") != NULL) {
    ((ompt_set_callback_t)look_up("ompt_set_callback"))(ompt_callback_target, (ompt_callback_t)on_target);
  }
  return puts("tool: initialized"), 1;
}

static void finalize(ompt_data_t* data) {}

ompt_start_tool_result_t* ompt_start_tool(unsigned version, const char* runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize};
  puts("tool: asked");
  return getenv("TOOL_DECLINES") != NULL ? NULL : &tool;
}
#else
#include <acc_prof.h>

static void on_compute(acc_prof_info* info, acc_event_info* event, acc_api_info* api) {
  puts("tool: compute");
}

void acc_register_library(acc_prof_reg add, acc_prof_reg remove, acc_prof_lookup_func look_up) {
  add(acc_ev_compute_construct_start, on_compute, acc_reg);
}

void kokkosp_begin_parallel_for(const char* name, uint32_t space, uint64_t* id) {
  printf("tool: %s\n", name);
}

void kokkosp_begin_parallel_reduce(const char* name, uint32_t space, uint64_t* id) {
  kokkosp_begin_parallel_for(name, space, id);
}
#endif
