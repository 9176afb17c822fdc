#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include "core/threads.hpp"
#include "kernels/filters/filters.hpp"
#include "kernels/filters/window_moments.hpp"

namespace mammocad {
namespace {

// Stops early once the range is too wide for running sums.
template <class T>
PixelRange find_pixel_range(View<const T> image, Index size) {
  if constexpr (sizeof(T) == 1) return {0, 255};
  T min_value = image.data[0], max_value = min_value;
  std::mutex mutex;
  parallel_for(image.rows, 0.03 * image.cols, [&](Index begin, Index end) {
    T low = image.data[0], high = low;
    for (Index y = begin; y < end && RunningMoments<T>::is_exact(size, {1.0 * low, 1.0 * high}); ++y)
      for (const T value : std::span(image.row(y), image.cols))
        low = std::min(low, value), high = std::max(high, value);
    const std::lock_guard lock(mutex);
    min_value = std::min(min_value, low), max_value = std::max(max_value, high);
  });
  return {1.0 * min_value, 1.0 * max_value};
}

template <class T>
class WindowStatistics {
 public:
  WindowStatistics(View<const T> image, Index size) : image_(image), size_(size) {
    if constexpr (std::is_integral_v<T>) range_ = find_pixel_range(image, size);
  }

  // Calls visit(y, moments) for every row, in parallel; `visit` calls moments.next once.
  template <class Visit>
  void for_each_row(Visit visit) const {
    parallel_for(image_.rows, 0.5 * image_.cols, [&](Index begin, Index end) {
      const auto run = [&](auto moments) {
        for (Index y = begin; y < end; ++y) visit(y, moments);
      };
      if constexpr (std::is_integral_v<T>)
        if (RunningMoments<T>::is_exact(size_, range_))
          return run(RunningMoments(image_, size_, range_, begin));
      run(AnchoredMoments(image_, size_, begin, end));
    });
  }

  // Any pixel that is not finite, or too large, makes a result non-finite. Checking those saves a pass over
  // the image.
  template <class R>
  void require_finite_results(const R* results, Index count) const {
    if constexpr (std::is_floating_point_v<T>) {
      try {
        require_finite(results, count);
      } catch (const InputError&) {
        for (Index y = 0; y < image_.rows; ++y) require_finite(image_.row(y), image_.cols);
        throw InputError("image values are too large to square; scale them down");
      }
    }
  }

  double mean_variance() const {
    using R = Real<T>;
    std::vector<double> row_sums(image_.rows);
    for_each_row([&](Index y, auto& moments) {
      Batch<R> sum(0);
      moments.next([&sum](Index, Index count, Batch<R>, Batch<R> variance) {
        R temporary[lanes<R>];
        store(temporary, variance);
        sum += load_first_as<R>(temporary, count);
      });
      row_sums[y] = xsimd::reduce_add(sum);
    });
    const double total = std::accumulate(row_sums.begin(), row_sums.end(), 0.0);
    require_finite_results(&total, 1);
    return total / static_cast<double>(image_.size());
  }

 private:
  View<const T> image_;
  Index size_;
  PixelRange range_{};
};

}  // namespace

void local_mean_std(const Image& image, Index size, const Image& mean, const Image& deviation) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    using R = Real<T>;
    const WindowStatistics windows(pixels, size);
    windows.for_each_row([&](Index y, auto& moments) {
      R *means = mean.as<R>().row(y), *deviations = deviation.as<R>().row(y);
      moments.next([=](Index x, Index count, Batch<R> average, Batch<R> variance) {
        store_first(means + x, average, count);
        store_first(deviations + x, xsimd::sqrt(variance), count);
      });
      windows.require_finite_results(deviations, pixels.cols);
    });
  });
}

void wiener(const Image& image, Index size, std::optional<double> noise, const Image& out) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    using R = Real<T>;
    const WindowStatistics windows(pixels, size);
    // Computing the moments twice is faster than storing them.
    const auto noise_floor =
        static_cast<R>(std::clamp<double>(noise ? *noise : windows.mean_variance(),
                                          std::numeric_limits<R>::min(), std::numeric_limits<R>::max()));
    windows.for_each_row([&](Index y, auto& moments) {
      const T* from = pixels.row(y);
      R* to = out.as<R>().row(y);
      moments.next([=](Index x, Index count, Batch<R> mean, Batch<R> variance) {
        // Unlike max, select propagates NaN.
        const auto total = std::is_integral_v<T>
                               ? xsimd::max(variance, Batch<R>(noise_floor))
                               : xsimd::select(variance < noise_floor, Batch<R>(noise_floor), variance);
        const auto detail = load_first_as<R>(from + x, count) - mean;
        store_first(to + x, xsimd::fma((total - noise_floor) / total, detail, mean), count);
      });
      windows.require_finite_results(to, pixels.cols);
    });
  });
}

}  // namespace mammocad
