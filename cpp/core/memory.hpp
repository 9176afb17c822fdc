// A pool for large arrays. Page faults on new memory cost as much as a simple kernel, so blocks are reused.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace mammocad {

// `clear` may unmap the pages of a sparse block. Those are pooled separately, so that dense arrays do not
// fault.
enum class Density { dense, sparse };

struct Block {
  Block(std::size_t bytes, Density density);
  Block(const Block&) = delete;
  ~Block();

  std::size_t bytes;
  Density density;
  void *allocation, *data;
};

// Caches released blocks. Cached plus used bytes exceed the peak of used bytes by at most 25%. Not
// thread-safe.
class BlockPool {
 public:
  std::unique_ptr<Block> acquire(std::size_t bytes, Density density);
  void release(std::unique_ptr<Block> block);

 private:
  void trim_cache(std::size_t bytes);

  std::vector<std::unique_ptr<Block>> cache_;  // Oldest first.
  std::size_t cached_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0;
};

// Zeroes heap memory. Full huge pages are returned to the kernel, which maps its shared zero page instead:
// that is as fast to read, and uses no memory until it is written.
void clear(void* memory, std::size_t bytes);

}  // namespace mammocad
