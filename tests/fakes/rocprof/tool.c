/* A stand-in for the libraries that rocprof and rocprofv3 put into a program. Like them, it keeps its records
 * until the process exits. rocprofv3's has the columns of ROCm 6.2. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hip.h"

static struct fake_call calls[4096];
static size_t count;

static FILE* create(const char* folder, const char* prefix, const char* name) {
  char path[4096];
  if (strcmp(prefix, "%pid%") == 0) {
    snprintf(path, sizeof path, "%s/%d_%s", folder, getpid(), name);
  } else {
    snprintf(path, sizeof path, "%s/%s_%s", folder, prefix, name);
  }
  FILE* file = fopen(path, "w");
  if (file == NULL) abort();
  return file;
}

static void write_for_rocprof(void) {
  FILE* file = create(getenv("ROCP_OUTPUT_DIR"), "%pid%", "hip_api_trace.txt");
  for (const struct fake_call* call = calls; call < calls + count; ++call) {
    fprintf(file, "%d %s %ld %ld %ld %ld %ld %s\n", getpid(), call->name, call->start, call->end,
            call->work_start, call->work_end, call->bytes, call->kernel != NULL ? call->kernel : "-");
  }
  fclose(file);
}

static FILE* create_table(const char* name, const char* header) {
  FILE* file = create(getenv("ROCPROF_OUTPUT_PATH"), getenv("ROCPROF_OUTPUT_FILE_NAME"), name);
  const char* level = getenv("ROCPROF_LOG_LEVEL");
  if (level == NULL || strcmp(level, "fatal") != 0)
    fprintf(stderr, "E output_file.cpp] Opened result file\n");
  fprintf(file, "%s\n", header);
  return file;
}

static void write_for_rocprofv3(void) {
  FILE* agents =
      create_table("agent_info.csv",
                   "\"Node_Id\",\"Logical_Node_Id\",\"Agent_Type\",\"Location_Id\",\"Domain\",\"Name\","
                   "\"Product_Name\"\n0,0,\"CPU\",0,0,\"EPYC\",\"EPYC\"");
  fputs("1,1,\"GPU\",49408,0,\"gfx90a\",\"AMD Instinct MI210\"\n", agents);
  FILE* api = create_table("hip_api_trace.csv",
                           "\"Domain\",\"Function\",\"Process_Id\",\"Thread_Id\",\"Correlation_Id\","
                           "\"Start_Timestamp\",\"End_Timestamp\"");
  FILE* kernels =
      create_table("kernel_trace.csv",
                   "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Kernel_Id\",\"Kernel_Name\",\"Correlation_Id\","
                   "\"Start_Timestamp\",\"End_Timestamp\"");
  FILE* copies = create_table("memory_copy_trace.csv",
                              "\"Kind\",\"Direction\",\"Source_Agent_Id\",\"Destination_Agent_Id\","
                              "\"Correlation_Id\",\"Start_Timestamp\",\"End_Timestamp\"");
  for (size_t id = 1; id <= count; ++id) {
    const struct fake_call* call = &calls[id - 1];
    if (getenv("ROCPROF_HIP_RUNTIME_TRACE") != NULL) {
      fprintf(api, "\"HIP_RUNTIME_API\",\"%s\",%d,%d,%zu,%ld,%ld\n", call->name, getpid(), getpid(), id,
              call->start, call->end);
    }
    if (call->kernel != NULL && getenv("ROCPROF_KERNEL_TRACE") != NULL) {
      fprintf(kernels, "\"KERNEL_DISPATCH\",1,1,7,\"%s.kd\",%zu,%ld,%ld\n", call->kernel, id,
              call->work_start, call->work_end);
    }
    if (call->bytes > 0 && getenv("ROCPROF_MEMORY_COPY_TRACE") != NULL) {
      fprintf(copies, "\"MEMORY_COPY\",\"MEMORY_COPY_HOST_TO_DEVICE\",0,1,%zu,%ld,%ld\n", id,
              call->work_start, call->work_end);
    }
  }
  fclose(agents);
  fclose(api);
  fclose(kernels);
  fclose(copies);
}

void fake_tool_record(const struct fake_call* call) {
  const int legacy = getenv("ROCTRACER_DOMAIN") != NULL;
  if (count == 0) {
    /* The real one does this too, from within the program. */
    if (legacy) printf("ROCtracer (%d):\n    HIP-trace(*)\n", getpid());
    const char* input = getenv("ROCP_INPUT");
    if (legacy && (input == NULL || access(input, R_OK) != 0)) abort();
    atexit(legacy ? write_for_rocprof : write_for_rocprofv3);
  }
  if (count < sizeof calls / sizeof *calls) calls[count++] = *call;
}
