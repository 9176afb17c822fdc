#include "core/cpu.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#ifdef MAMMOCAD_X86
#include <xsimd/xsimd.hpp>
#endif

namespace mammocad {
namespace {

constexpr int kNoLimit = 1 << 20;

// The limit set in one control group's directory. "max" and -1 both mean that there is none.
int read_group_quota(const std::string& directory) {
  double quota = 0, period = 0;
  if (!(std::ifstream(directory + "/cpu.max") >> quota >> period)) {
    std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kNoLimit;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), kNoLimit));
}

}  // namespace

std::vector<std::string> list_instruction_sets() {
  std::vector<std::string> names{"baseline"};
#ifdef MAMMOCAD_X86
  const auto cpu = xsimd::available_architectures();
  if (!cpu.has(xsimd::fma3<xsimd::avx2>{})) return names;
  names.push_back("avx2");
  if (cpu.has(xsimd::avx512bw{}) && cpu.has(xsimd::avx512dq{})) names.push_back("avx512");
#endif
  return names;
}

int read_cpu_quota(const std::string& system_root) {
  int min_quota = kNoLimit;
  std::ifstream groups(system_root + "/proc/self/cgroup");
  // Each line is "id:controllers:path"; version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = system_root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A limit on any ancestor also applies.
    for (auto end = path.size(); end != std::string::npos;
         end = end ? path.rfind('/', end - 1) : std::string::npos)
      min_quota = std::min(min_quota, read_group_quota(mount + path.substr(0, end)));
  }
  return min_quota;
}

}  // namespace mammocad
