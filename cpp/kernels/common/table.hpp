// A table of samples, as the learning kernels receive it.
#pragma once

#include "core/image.hpp"

namespace mammocad {

// Rows of float or double features that the caller owns. Both strides count values.
struct Table {
  const void* data = nullptr;
  Index rows = 0, cols = 0, row_stride = 0, col_stride = 0;
  bool is_float = false;

  template <class T>
  const T* at(Index row, Index col) const {
    return static_cast<const T*>(data) + row * row_stride + col * col_stride;
  }

  double value(Index row, Index col) const { return is_float ? *at<float>(row, col) : *at<double>(row, col); }
};

}  // namespace mammocad
