// The environment variables through which `gpuwhy run` reaches its agents. The environment survives
// exec, launchers and programs that close every descriptor.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy::wire {

constexpr const char* kAgentVariable = "GPUWHY_AGENT";          // path of the agent library
constexpr const char* kSessionVariable = "GPUWHY_SESSION";      // the collector's folder in shared memory
constexpr const char* kRecordingVariable = "GPUWHY_RECORDING";  // the run's folder
constexpr const char* kRunIdVariable = "GPUWHY_RUN_ID";
constexpr const char* kSourcesVariable = "GPUWHY_SOURCES";  // a mask of Source
constexpr const char* kRegionsVariable = "GPUWHY_REGIONS";  // patterns, one to a line
constexpr const char* kPausedVariable = "GPUWHY_PAUSED";
constexpr const char* kFromVariable = "GPUWHY_FROM";  // wall-clock ns, as other nodes have other boot times
constexpr const char* kUntilVariable = "GPUWHY_UNTIL";
constexpr const char* kMemoryVariable = "GPUWHY_MEMORY";  // bytes for each agent
constexpr const char* kCuptiVariable = "GPUWHY_CUPTI";    // set by the user, to a libcupti

constexpr uint64_t kDefaultAgentBytes = 32 << 20;
constexpr uint64_t kLeastAgentBytes = 8 << 20;
constexpr uint64_t kMostAgentBytes = 1 << 30;
constexpr size_t kMostPatternBytes = 4000;

// The bits are stored in agents' own files: never renumber.
enum Source : uint32_t {
  kOpenCl = 1,
  kNvtx = 1 << 1,
  kRoctx = 1 << 2,
  kRegionApi = 1 << 3,
  kCuda = 1 << 4,
  kHip = 1 << 5,
  kOpenMp = 1 << 6,
  kOpenAcc = 1 << 7,
  kKokkos = 1 << 8,
  kMpi = 1 << 9,
  kNccl = 1 << 10,
  kStacks = 1 << 11,
  kAllCalls = 1 << 12,
  kUnifiedMemory = 1 << 13,
  kExternalTracer = 1 << 14,  // no source: a vendor's command traces the GPU work in our place
  kTelemetry = 1 << 15,
};

constexpr uint32_t kDefaultSources = (kAllCalls - 1) | kTelemetry;
constexpr uint32_t kSourcesOfRegions = kNvtx | kRoctx | kRegionApi | kOpenMp | kOpenAcc | kKokkos;

struct SourceName {
  Source source;
  std::string_view name;
};
constexpr SourceName kSourceNames[] = {{kCuda, "cuda"},
                                       {kHip, "hip"},
                                       {kOpenCl, "opencl"},
                                       {kOpenMp, "openmp"},
                                       {kOpenAcc, "openacc"},
                                       {kKokkos, "kokkos"},
                                       {kMpi, "mpi"},
                                       {kNccl, "nccl"},
                                       {kNvtx, "nvtx"},
                                       {kRoctx, "roctx"},
                                       {kRegionApi, "regions"},
                                       {kStacks, "stacks"},
                                       {kTelemetry, "telemetry"},
                                       {kAllCalls, "all-calls"},
                                       {kUnifiedMemory, "unified-memory"}};

// Libraries whose presence explains a report without GPU work.
constexpr std::string_view kGpuLibraries[] = {
    "libcuda.so",  "libcudart.so", "libamdhip64.so", "libhsa-runtime64.so", "librocprofiler-register.so",
    "libOpenCL.so"};

// The only variables that are stored, so that a recording holds no secrets.
constexpr const char* kKeptVariables[] = {"RANK",
                                          "LOCAL_RANK",
                                          "WORLD_SIZE",
                                          "OMPI_COMM_WORLD_RANK",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "PMIX_RANK",
                                          "PMI_RANK",
                                          "PMI_SIZE",
                                          "PALS_RANKID",
                                          "FLUX_TASK_RANK",
                                          "FLUX_JOB_SIZE",
                                          "SLURM_PROCID",
                                          "SLURM_JOB_ID",
                                          "SLURM_STEP_ID",
                                          "SLURM_STEP_NUM_TASKS",
                                          "SLURMD_NODENAME",
                                          "CUDA_VISIBLE_DEVICES",
                                          "ROCR_VISIBLE_DEVICES",
                                          "HIP_VISIBLE_DEVICES"};

}  // namespace gpuwhy::wire
