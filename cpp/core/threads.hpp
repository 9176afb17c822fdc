// Thread count policy and parallel loops.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/image.hpp"

namespace mammocad {

// The threads that a kernel called from this thread may use.
int get_thread_count();

// Sets the count for the process; 0 restores the minimum of OpenMP's setting and the CPU quota.
void set_thread_count(int count);

// Limits the count for the calling thread only (0 removes the limit), and returns the previous limit.
int set_thread_limit(int count);

// Records the CPU quota, and makes fork safe. Called once, at import.
void init_threading(int cpu_quota);

// The number of threads to use for work that takes `nanoseconds` on one thread.
int choose_thread_count(double nanoseconds);

// Throws if Ctrl-C was pressed. Long kernels call it between parallel loops; it is cheap, and does nothing
// inside one.
void check_interrupt();
void set_interrupt_handler(void (*handler)());

namespace detail {
// Calls task(context, part) for each part on a separate thread, and rethrows the first part's exception.
void run_parts(int parts, void (*task)(void*, int), void* context);

// Splits 0..count into rounds, with an interrupt check between them, and each round into one range for each
// of `parts` threads. Calls round(parts, edge), where part p's range runs from boundary(p) to boundary(p +
// 1).
template <class Round>
void run_in_rounds(Index count, double nanoseconds_per_item, Round round) {
  constexpr double kRoundNanoseconds = 1e8;
  if (count <= 0) return;
  const double nanoseconds = static_cast<double>(count) * nanoseconds_per_item;
  const int parts = static_cast<int>(std::min<Index>(choose_thread_count(nanoseconds), count));
  const Index max_rounds = count / parts;
  const auto rounds =
      static_cast<Index>(std::min<double>(1 + nanoseconds / parts / kRoundNanoseconds, max_rounds));
  for (Index index = 0; index < rounds; ++index) {
    if (index) check_interrupt();
    round(parts, [=](int part) { return count * (index * parts + part) / (rounds * parts); });
  }
}

template <class Task>
void run_parts(int parts, Task task) {
  run_parts(parts, [](void* context, int part) { (*static_cast<Task*>(context))(part); }, &task);
}
}  // namespace detail

// Calls body(begin, end) on ranges that cover 0..count. The ranges depend on the thread count, so the result
// for an item must not depend on its range. Long loops run in rounds, with an interrupt check between them.
template <class Body>
void parallel_for(Index count, double nanoseconds_per_item, Body&& body) {
  detail::run_in_rounds(count, nanoseconds_per_item, [&](int parts, auto boundary) {
    detail::run_parts(parts, [&](int part) { body(boundary(part), boundary(part + 1)); });
  });
}

// Calls body(item) for 0..count. A thread that has finished its range steals items from the others, so a slow
// core does not delay the loop. For items of a microsecond or more.
template <class Body>
void parallel_each(Index count, double nanoseconds_per_item, Body&& body) {
  struct alignas(64) Counter {
    std::atomic<Index> next_index;
  };
  detail::run_in_rounds(count, nanoseconds_per_item, [&](int parts, auto boundary) {
    std::vector<Counter> counters(parts > 1 ? parts : 0);
    detail::run_parts(parts, [&](int part) {
      for (int shift = 0; shift < parts; ++shift) {
        const int owner = (part + shift) % parts;
        Index serial_index = 0;
        const auto fetch_next = [&] { return parts > 1 ? counters[owner].next_index++ : serial_index++; };
        for (Index first = boundary(owner), end = boundary(owner + 1), item;
             (item = first + fetch_next()) < end;)
          body(item);
      }
    });
  });
}

// Sums `width` numbers over 0..count, with the same bits for any thread count: body(begin, end, sums) adds
// one chunk's partial sums into zeroed `sums`, and the chunks are then added in order. Chunks start at
// multiples of `chunk`.
template <class Body>
std::vector<double> parallel_sum(Index count, Index chunk, Index width, double nanoseconds_per_item,
                                 Body&& body) {
  const Index chunks = ceil_div(count, chunk), pitch = round_up(width, 8);
  std::vector<double> partial(chunks * pitch), total(width);
  parallel_each(chunks, nanoseconds_per_item * static_cast<double>(std::min(chunk, count)), [&](Index c) {
    body(c * chunk, std::min(count, (c + 1) * chunk), partial.data() + c * pitch);
  });
  for (Index c = 0; c < chunks; ++c)
    for (Index i = 0; i < width; ++i) total[i] += partial[c * pitch + i];
  return total;
}

}  // namespace mammocad
