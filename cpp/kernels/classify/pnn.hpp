// The probabilistic neural network.
#pragma once

#include <vector>

#include "kernels/common/table.hpp"
#include "kernels/optimize/swarm.hpp"

namespace mammocad {

struct TrainingSet {
  Table samples;
  const Index* classes;        // Each sample's, from 0.
  std::vector<double> priors;  // One per class, in any unit.
  const Index* groups;         // Each sample's, from 0 and below 2^24; null where none is left out.
};

// Fills `probabilities` (classes x queries). All three tables have one type; `sigmas` has one per feature.
void pnn_probabilities(const TrainingSet& training, const Table& queries, const double* sigmas,
                       void* probabilities);

// The leave-one-group-out log loss.
double pnn_loss(const TrainingSet& training, const double* sigmas);

// That loss as a function of log sigma: one for all features, or one each. It keeps a copy of the samples,
// which are float and approximately standardised.
Objective pnn_objective(const TrainingSet& training, bool per_feature, double min_sigma);

}  // namespace mammocad
