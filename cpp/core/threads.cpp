#include "core/threads.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__) && !defined(_WIN32)
#define MAMMOCAD_GNU_OPENMP
#include <pthread.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif

namespace mammocad {
namespace {

using Clock = std::chrono::steady_clock;

// The minimum work per thread that outweighs the cost of waking it.
constexpr double kNanosecondsPerThread = 4e3;
constexpr std::chrono::milliseconds kInterruptPeriod{50};

std::atomic<int> configured_count = 0;
int quota = 1;
void (*interrupt_handler)() = nullptr;
thread_local int this_thread_limit = 0;
thread_local bool in_parallel_loop = false;

// When other processes occupy the cores, OpenMP's threads spin for milliseconds at barriers, and a short
// kernel takes a hundred times as long. After such a stall, loops run serially for a backoff period, which
// doubles with each consecutive stall, up to 32 times the overhead.
class Backoff {
 public:
  bool is_active(Clock::time_point now) const { return now < until_; }

  // `overhead` is how much longer a parallel loop took than its parts together.
  void record(Clock::duration overhead, Clock::time_point now) {
    if (overhead < std::chrono::milliseconds(1)) {
      factor_ = 1;
      return;
    }
    until_ = now + factor_ * std::min<Clock::duration>(overhead, std::chrono::milliseconds(10));
    factor_ = std::min(2 * factor_, 32);
  }

 private:
  Clock::time_point until_;
  int factor_ = 1;
};

thread_local Backoff backoff;

// If no core is idle, as while another library's threads still spin after its call, Linux may wake a worker
// on its caller's core and leave it there. Each would then spin for the other's time slice.
#if defined(_OPENMP) && defined(__linux__)
class Team {
 public:
  // Before each part. A worker that finds itself on the caller's core moves to another.
  void arrive() {
    if (omp_get_thread_num() == 0) return;
    arrivals_.fetch_add(1, std::memory_order_relaxed);
    cpu_set_t allowed;
    if (sched_getcpu() != caller_cpu_ || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(caller_cpu_, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
  }

  // Called after the caller's part: yields until every worker has started.
  void wait_for_workers() const {
    while (arrivals_.load(std::memory_order_relaxed) < omp_get_num_threads() - 1) sched_yield();
  }

 private:
  const int caller_cpu_ = sched_getcpu();
  std::atomic<int> arrivals_ = 0;
};
#else
struct Team {
  void arrive() {}
  void wait_for_workers() const {}
};
#endif

}  // namespace

int get_thread_count() {
#ifdef _OPENMP
  const int configured = configured_count.load(std::memory_order_relaxed);
  const int count = configured ? configured : std::min(omp_get_max_threads(), quota);
#else
  const int count = 1;
#endif
  return this_thread_limit ? std::min(count, this_thread_limit) : count;
}

void set_thread_count(int count) { configured_count = count; }

int set_thread_limit(int count) { return std::exchange(this_thread_limit, count); }

void init_threading(int cpu_quota) {
  quota = cpu_quota;
#ifdef MAMMOCAD_GNU_OPENMP
  // A forked child would deadlock waiting for the pool's threads, which fork does not copy.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

int choose_thread_count(double nanoseconds) {
  if (nanoseconds < 2 * kNanosecondsPerThread || in_parallel_loop) return 1;
  return static_cast<int>(std::min<double>(get_thread_count(), nanoseconds / kNanosecondsPerThread));
}

void set_interrupt_handler(void (*handler)()) { interrupt_handler = handler; }

void check_interrupt() {
  if (in_parallel_loop || !interrupt_handler) return;
  thread_local Clock::time_point last_check;
  const auto now = Clock::now();
  if (now - last_check < kInterruptPeriod) return;
  last_check = now;
  interrupt_handler();
}

void detail::run_parts(int parts, void (*task)(void*, int), void* context) {
  if (parts == 1) return task(context, 0);
  const auto start = Clock::now();
  if (backoff.is_active(start)) {
    for (int part = 0; part < parts; ++part) task(context, part);
    return;
  }
  struct PartResult {
    Clock::duration time;
    std::exception_ptr error;
  };
  std::vector<PartResult> results(parts);
  Team team;
#ifdef _OPENMP
#pragma omp parallel for num_threads(parts) schedule(static)
#endif
  for (int part = 0; part < parts; ++part) {
    team.arrive();
    const auto part_start = Clock::now();
    in_parallel_loop = true;
    try {
      task(context, part);
    } catch (...) {
      results[part].error = std::current_exception();
    }
    in_parallel_loop = false;
    results[part].time = Clock::now() - part_start;
    if (part == 0) team.wait_for_workers();
  }
  const auto end = Clock::now();
  auto overhead = end - start;
  for (const PartResult& result : results) {
    if (result.error) std::rethrow_exception(result.error);
    overhead -= result.time;
  }
  backoff.record(overhead, end);
}

}  // namespace mammocad
