// Antialiased resizing of 8-bit rows as they are decoded. Its arithmetic is Pillow's: fixed-point
// weights, one axis after the other, and 8 bits between the two. So are its results.
module;
#include <cstdint>
#include <span>
#include <vector>

module snug.images:resize;

import snug.core;
import :transform;

namespace snug::data {

/// One side of a picture, which goes from `from` pixels to `to`. Only `count` of those are made,
/// from number `first` on. Where it is mirrored, both sources and results come in reverse.
struct Axis {
  /// The sources of one result.
  struct Window {
    Index first;
    Index count;
  };

  Resample filter;
  Index from;
  Index to;
  Index first;
  Index count;
  bool is_mirrored;

  Window window(Index result) const;
  Index widest_window() const;
  /// The most results that have one source in common.
  Index overlap() const;
  /// For each result, `widest_window` weights.
  std::vector<std::int32_t> weights() const;
};

struct ResizePlan {
  Axis down;    ///< from row to row
  Axis across;  ///< within a row
  Index channels;
  bool is_down_first;

  /// What a Resizer takes.
  Bytes bytes() const;
  /// The values in a row that is summed downwards.
  Index summed_values() const { return (is_down_first ? across.from : across.count) * channels; }
};

class Resizer {
 public:
  explicit Resizer(const ResizePlan& plan);

  /// Takes the next row, whose channels are interleaved.
  void add(std::span<const std::uint8_t> row);
  /// In the same layout, once all rows are added.
  std::span<const std::uint8_t> pixels() const { return pixels_; }

 private:
  void resize_across(const std::uint8_t* row, std::uint8_t* into) const;
  std::span<std::int32_t> sums_of(Index result);
  void finish_row();

  ResizePlan plan_;
  std::vector<std::int32_t> down_weights_;
  std::vector<std::int32_t> across_weights_;
  std::vector<Axis::Window> across_windows_;
  std::vector<std::int32_t> sums_;     ///< a ring of the rows that are under way
  std::vector<std::uint8_t> between_;  ///< a row that is resized along one axis
  std::vector<std::uint8_t> pixels_;
  Index added_ = 0;
  Index finished_ = 0;
};

}  // namespace snug::data
