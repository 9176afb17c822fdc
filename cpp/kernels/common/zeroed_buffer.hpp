// A large, sparsely used array of zeros: only the pages that are written use memory.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "core/image.hpp"

namespace mammocad {

template <class T>
class ZeroedBuffer {
 public:
  explicit ZeroedBuffer(Index count) : data_(static_cast<T*>(std::calloc(count + 1, sizeof(T)))) {
    if (!data_) throw std::bad_alloc();
  }

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data()[i]; }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace mammocad
