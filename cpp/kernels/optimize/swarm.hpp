// Particle swarm optimisation.
#pragma once

#include <functional>
#include <vector>

#include "core/image.hpp"

namespace mammocad {

struct Objective {
  Index dimensions;
  // Fills one cost per row of `positions`.
  std::function<void(View<const double> positions, double* costs)> evaluate;
};

struct SwarmSettings {
  const double *low, *high;
  const double* start;  // May be null.
  Index particles, iterations;
  std::uint64_t seed;
  double inertia, cognitive, social, max_velocity, scouts, tolerance;
  Index patience;  // 0 never stops early.
};

struct SwarmProgress {
  std::vector<double> best, history;
};

// `stop`, if set, is called after each iteration.
SwarmProgress particle_swarm(const Objective& objective, const SwarmSettings& settings,
                             const std::function<bool(const SwarmProgress&)>& stop);

}  // namespace mammocad
