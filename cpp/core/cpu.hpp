// CPU features and the cgroup CPU quota.
#pragma once

#include <string>
#include <vector>

namespace mammocad {

// The instruction sets that were built and that this CPU runs, narrowest first.
std::vector<std::string> list_instruction_sets();

// The CPUs that this process's control groups grant it, rounded up; a large number if there is no limit.
// `system_root` is where /proc and /sys are found.
int read_cpu_quota(const std::string& system_root);

}  // namespace mammocad
