// KFD and NVIDIA's older drivers give the host's process ids; NVIDIA's newer ones give the caller's. In a
// container the same number may be an unrelated process, so only one that has the GPU open can match.
#include "telemetry/pids.h"

#include <cstdlib>

#include "base/text.h"
#include "telemetry/system_files.h"

namespace gpuwhy::telemetry {
namespace {

// The kernel gives the first PID namespace a fixed inode.
constexpr std::string_view kHostNamespace = "pid:[4026531836]";

// The numbers after a label at the start of a line.
std::vector<int64_t> numbers_after(const std::string& text, const std::string& label) {
  std::vector<int64_t> numbers;
  for (const std::string& word : split(labelled_line(text, label), '\t')) {
    numbers.push_back(std::strtoll(word.c_str(), nullptr, 10));
  }
  return numbers;
}

struct GpuUser {
  std::string folder;
  int64_t pid;                  // in our namespace
  int64_t outer_pid;            // if /proc belongs to a namespace further out; else 0
  std::vector<int64_t> pasids;  // AMD's ids of its address spaces, which KFD shows too
};

std::vector<GpuUser> users_of(const std::string& proc, Vendor vendor) {
  const std::string our_namespace = link_target(proc + "/self/ns/pid");
  const std::string_view device_files = vendor == Vendor::nvidia ? "/dev/nvidia" : "/dev/dri/renderD";
  std::vector<GpuUser> users;
  for (const std::string& name : names_in(proc)) {
    GpuUser user{.folder = proc + "/" += name, .pid = std::strtoll(name.c_str(), nullptr, 10)};
    if (user.pid <= 0 || link_target(user.folder + "/ns/pid") != our_namespace) continue;
    bool has_gpu = false;
    for (const std::string& descriptor : names_in(user.folder + "/fd")) {
      if (!link_target(user.folder + "/fd/" + descriptor).starts_with(device_files)) continue;
      has_gpu = true;
      if (vendor == Vendor::nvidia) break;
      const auto pasid = numbers_after(text_of(user.folder + "/fdinfo/" + descriptor), "pasid:");
      if (!pasid.empty() && pasid[0] != 0) user.pasids.push_back(pasid[0]);
    }
    if (!has_gpu) continue;
    if (const auto ids = numbers_after(text_of(user.folder + "/status"), "NSpid:"); ids.size() > 1) {
      user.outer_pid = ids.front();
      user.pid = ids.back();
    }
    users.push_back(std::move(user));
  }
  return users;
}

const GpuUser* match(const std::string& sysroot, Vendor vendor, int64_t driver_pid,
                     const std::vector<GpuUser>& users) {
  for (const GpuUser& user : users) {
    if (user.outer_pid != 0 && user.outer_pid == driver_pid) return &user;
  }
  const std::string pasid =
      vendor == Vendor::amd
          ? line_of(sysroot + "/sys/class/kfd/kfd/proc/" + std::to_string(driver_pid) + "/pasid")
          : "";
  for (const GpuUser& user : users) {
    if (vendor == Vendor::nvidia && user.pid == driver_pid) return &user;
    for (const int64_t own : user.pasids) {
      if (std::to_string(own) == pasid) return &user;
    }
  }
  return nullptr;
}

}  // namespace

void identify_processes(const std::string& sysroot, Vendor vendor, std::vector<GpuProcess>& processes) {
  if (processes.empty()) return;
  const std::string proc = sysroot + "/proc";
  const std::string our_namespace = link_target(proc + "/self/ns/pid");
  if (our_namespace.empty() || our_namespace == kHostNamespace) {
    for (GpuProcess& process : processes) {
      if (process.driver_pid <= 0) continue;
      process.pid = process.driver_pid;
      process.name = line_of(proc + "/" + std::to_string(process.driver_pid) + "/comm");
    }
    return;
  }
  const std::vector<GpuUser> users = users_of(proc, vendor);
  for (GpuProcess& process : processes) {
    if (const GpuUser* user = match(sysroot, vendor, process.driver_pid, users)) {
      process.pid = user->pid;
      process.name = line_of(user->folder + "/comm");
    }
  }
}

}  // namespace gpuwhy::telemetry
