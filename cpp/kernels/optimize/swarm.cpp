#include "kernels/optimize/swarm.hpp"

#include <limits>

#include "core/threads.hpp"
#include "kernels/common/splitmix.hpp"

namespace mammocad {
namespace {

class Swarm {
 public:
  Swarm(const SwarmSettings& settings, Index dimensions)
      : settings_(settings),
        particles_(settings.particles),
        dimensions_(dimensions),
        regular_count_(particles_ - static_cast<Index>(settings.scouts * static_cast<double>(particles_))),
        random_(settings.seed),
        x_(particles_ * dimensions),
        velocity_(x_.size()),
        cognitive_random_(x_.size()),
        social_random_(x_.size()),
        costs_(particles_),
        best_costs_(particles_, std::numeric_limits<double>::infinity()) {
    for (Index i = 0; i < std::ssize(x_); ++i) {
      const Index axis = i % dimensions;
      const auto [position, speed] = random_.pair();
      x_[i] = interpolate(axis, position);
      velocity_[i] = (2 * speed - 1) * settings.max_velocity * (settings.high[axis] - settings.low[axis]);
    }
    if (settings.start) std::copy_n(settings.start, dimensions, x_.begin());
    best_x_ = x_;
  }

  void evaluate(const Objective& objective, SwarmProgress& progress) {
    objective.evaluate({x_.data(), particles_, dimensions_, dimensions_}, costs_.data());
    for (Index p = particles_ - 1; p >= regular_count_ && !progress.history.empty(); p -= 2)
      step_scale_ = std::clamp(step_scale_ * (costs_[p] < progress.history.back() ? 2 : 0.8), 1e-4, 2.0);
    Index global_best = 0;
    for (Index p = 0; p < particles_; ++p) {
      if (costs_[p] < best_costs_[p]) {  // False for NaN.
        best_costs_[p] = costs_[p];
        std::copy_n(&x_[p * dimensions_], dimensions_, &best_x_[p * dimensions_]);
      }
      if (best_costs_[p] < best_costs_[global_best]) global_best = p;
    }
    const double* best = &best_x_[global_best * dimensions_];
    progress.best.assign(best, best + dimensions_);
    progress.history.push_back(best_costs_[global_best]);
  }

  void move(const double* global_best) {
    SplitMix random = random_;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const auto pair = random.pair();
      cognitive_random_[i] = pair.first;
      social_random_[i] = pair.second;
    }
    random_ = random;
    for (Index p = 0; p < regular_count_; ++p) move_particle(p * dimensions_, global_best);
    for (Index p = regular_count_; p < particles_; ++p) move_scout(p, global_best);
  }

 private:
  double interpolate(Index axis, double fraction) const {
    return std::min(settings_.low[axis] + fraction * (settings_.high[axis] - settings_.low[axis]),
                    settings_.high[axis]);
  }

  void move_particle(Index first, const double* global_best) {
    const SwarmSettings s = settings_;
    for (Index axis = 0, i = first; axis < dimensions_; ++axis, ++i) {
      const double x = x_[i], low = s.low[axis], high = s.high[axis], limit = s.max_velocity * (high - low);
      const double unclamped = s.inertia * velocity_[i] +
                               s.cognitive * cognitive_random_[i] * (best_x_[i] - x) +
                               s.social * social_random_[i] * (global_best[axis] - x);
      const double velocity = std::min(std::max(unclamped, -limit), limit);
      const double position = std::min(std::max(x + velocity, low), high);
      velocity_[i] = velocity * (position == x + velocity ? 1 : -0.5);
      x_[i] = position;
    }
  }

  void move_scout(Index p, const double* global_best) {
    const auto pick_index = [](double fraction, Index count) {
      return static_cast<Index>(fraction * static_cast<double>(count));
    };
    const auto [first, second] = random_.pair();
    const double step = random_.pair().second;
    double* x = &x_[p * dimensions_];
    if ((particles_ - p) % 2) {
      const double *to = &best_x_[pick_index(first, particles_) * dimensions_],
                   *from = &best_x_[pick_index(second, particles_) * dimensions_];
      for (Index axis = 0; axis < dimensions_; ++axis)
        x[axis] = std::min(
            std::max(global_best[axis] + step * step_scale_ * (to[axis] - from[axis]), settings_.low[axis]),
            settings_.high[axis]);
    } else {
      const Index axis = pick_index(first, dimensions_);
      std::copy_n(global_best, dimensions_, x);
      x[axis] = interpolate(axis, step);
    }
  }

  const SwarmSettings settings_;
  const Index particles_, dimensions_, regular_count_;
  SplitMix random_;
  double step_scale_ = 1;  // Increases when a scout improves on the global best, and decreases otherwise.
  std::vector<double> x_, velocity_, best_x_;
  std::vector<double> cognitive_random_, social_random_;  // The random factors of the two attractions.
  std::vector<double> costs_, best_costs_;
};

}  // namespace

SwarmProgress particle_swarm(const Objective& objective, const SwarmSettings& settings,
                             const std::function<bool(const SwarmProgress&)>& stop) {
  Swarm swarm(settings, objective.dimensions);
  SwarmProgress progress;
  for (Index iteration = 1;; ++iteration) {
    swarm.evaluate(objective, progress);
    const auto& history = progress.history;
    const bool stalled = settings.patience > 0 && iteration > settings.patience &&
                         history[iteration - 1 - settings.patience] - history.back() <= settings.tolerance;
    if ((stop && stop(progress)) || stalled || iteration >= settings.iterations) return progress;
    check_interrupt();
    swarm.move(progress.best.data());
  }
}

}  // namespace mammocad
