// The step between the Fourier transforms of a Wiener deconvolution.
//
// A mirrored image of N x M pixels has a period of 2N x 2M. Every other row and column of that period holds
// each pixel once, and the other three quarters are flips of this one. So the spectrum of N x M samples
// yields the period's, and one quarter of the restored period has a spectrum of that size again.
#pragma once

#include <complex>

#include "core/image.hpp"

namespace mammocad {

template <class R>
struct Deconvolution {
  // The real 2-D transform of the period's even rows and columns: N x (cols / 2 + 1).
  View<const std::complex<R>> spectrum;
  Index cols;
  // The transform of each row of the blur's kernel, of length 2 cols. With 2N rows, that of its columns too.
  View<const std::complex<R>> blur;
  R noise;
  // Frequencies at which the blur's magnitude is below this stay zero.
  R cutoff;
};

// The transform of the restored period at rows 2i + first_row and columns 2j + first_col, where the blur's
// kernel has its origin at the top left. `out` has the shape of the spectrum.
template <class R>
void restore_spectrum(const Deconvolution<R>& problem, Index first_row, Index first_col,
                      View<std::complex<R>> out);

}  // namespace mammocad
