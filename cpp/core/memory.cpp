#include "core/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace mammocad {
namespace {

constexpr std::size_t kMaxCachedBytes = 256 << 20, kMaxCachedBlocks = 16;
constexpr std::size_t kHugePage = 2 << 20, kCacheLine = 64;

#ifdef MADV_HUGEPAGE
// Without it, reading cleared memory would fault at every small page, and take ten times as long.
const bool has_huge_zero_page = [] {
  const auto read_setting = [](const std::string& name) {
    std::string line;
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/" + name), line);
    return line;
  };
  return read_setting("hpage_pmd_size") == std::to_string(kHugePage) &&
         read_setting("use_zero_page") == "1" && !read_setting("enabled").ends_with("[never]");
}();
#endif

bool is_huge(std::size_t bytes) { return bytes >= 2 * kHugePage; }

}  // namespace

Block::Block(std::size_t bytes, Density density) : bytes(bytes), density(density) {
  const std::size_t alignment = is_huge(bytes) ? kHugePage : kCacheLine;
  std::size_t space = bytes + alignment;
#ifdef MADV_HUGEPAGE
  // On malloc's heap, a cached block would prevent the release of the free memory below it. Smaller blocks
  // stay there, where allocation is far cheaper than faulting in small pages.
  if (is_huge(bytes)) {
    data = allocation = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (allocation == MAP_FAILED) throw std::bad_alloc();
    madvise(std::align(alignment, bytes, data, space), bytes, MADV_HUGEPAGE);
    return;
  }
#endif
  data = allocation = std::malloc(space);
  if (!allocation) throw std::bad_alloc();
  std::align(alignment, bytes, data, space);
}

Block::~Block() {
#ifdef MADV_HUGEPAGE
  if (is_huge(bytes)) {
    munmap(allocation, bytes + kHugePage);
    return;
  }
#endif
  std::free(allocation);
}

std::unique_ptr<Block> BlockPool::acquire(std::size_t bytes, Density density) {
  if (bytes < kHugePage) density = Density::dense;
  const auto cached = std::find_if(cache_.rbegin(), cache_.rend(), [=](const auto& block) {
    return block->density == density && block->bytes >= bytes && block->bytes <= bytes + bytes / 4;
  });
  std::unique_ptr<Block> block;
  if (cached == cache_.rend()) {
    const std::size_t used = used_bytes_ + bytes, peak = std::max(peak_bytes_, used);
    trim_cache(peak + peak / 4 - used);
    block = std::make_unique<Block>(bytes, density);
  } else {
    block = std::move(*cached);
    cache_.erase(std::next(cached).base());
    cached_bytes_ -= block->bytes;
  }
  used_bytes_ += block->bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return block;
}

void BlockPool::release(std::unique_ptr<Block> block) {
  used_bytes_ -= block->bytes;
  cached_bytes_ += block->bytes;
  cache_.push_back(std::move(block));
  trim_cache(kMaxCachedBytes);
}

void BlockPool::trim_cache(std::size_t bytes) {
  while (cached_bytes_ > bytes || cache_.size() > kMaxCachedBlocks) {
    cached_bytes_ -= cache_.front()->bytes;
    cache_.erase(cache_.begin());
  }
}

void clear(void* memory, std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  void* pages = memory;
  std::size_t remaining = bytes;
  if (has_huge_zero_page && std::align(kHugePage, kHugePage, pages, remaining)) {
    const std::size_t page_bytes = remaining / kHugePage * kHugePage;
    if (madvise(pages, page_bytes, MADV_HUGEPAGE) == 0 && madvise(pages, page_bytes, MADV_DONTNEED) == 0) {
      std::memset(memory, 0, bytes - remaining);
      std::memset(static_cast<char*>(pages) + page_bytes, 0, remaining - page_bytes);
      return;
    }
  }
#endif
  std::memset(memory, 0, bytes);
}

}  // namespace mammocad
