module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

module snug.snapshots;

import snug.kernels;
import :importance;

namespace snug {
namespace {

/// Of the floats that are read at a time. They are enough to repay waking the threads.
constexpr Bytes piece_bytes = 256 * kib;

/// Quantises one weight, a piece at a time.
class Quantizer {
 public:
  /// For Q4 it reads the whole weight once already.
  Quantizer(const Cpu& cpu, const TensorType& type, const Executor::Piece& fill)
      : cpu_(cpu), fill_(fill) {
    if (type.dtype != DType::Q4) return;
    ColumnImportance columns(type.shape[-1]);
    for (Index first = 0, end = type.shape.elements(); first < end; first += std::ssize(buffer_))
      columns.add(std::span(buffer_).first(read(first, end).elements()));
    importance_ = columns.result();
  }

  /// `blocks` take the weight's elements from number `first` on.
  void write(Index first, const TensorView& blocks, const Executor::Piece& note) {
    for (Index at = 0; at < blocks.elements(); at += std::ssize(buffer_)) {
      const TensorView values = read(first + at, first + blocks.elements());
      note(first + at, values);
      encode_buffer(first + at, blocks.part(at, values.elements()));
    }
  }

 private:
  TensorView read(Index first, Index end) {
    const TensorView values{reinterpret_cast<std::byte*>(buffer_.data()),
                            {std::min(std::ssize(buffer_), end - first)}};
    fill_(first, values);
    return values;
  }

  void encode_buffer(Index first, const TensorView& blocks) const {
    constexpr Index length = quantized_block_length;
    kernels::split(cpu_, divide_up(blocks.elements(), length), length, [&](kernels::Part part) {
      const Index at = part.begin * length;
      const Index count = std::min(part.size() * length, blocks.elements() - at);
      const auto values = std::span(buffer_).subspan(at, count);
      if (importance_.empty())
        encode(values, blocks, at);
      else
        encode_weighted_q4(values, importance_, (first + at) % std::ssize(importance_),
                           blocks.part(at, count).data);
    });
  }

  const Cpu& cpu_;
  const Executor::Piece& fill_;
  std::vector<float> buffer_ = std::vector<float>(piece_bytes / sizeof(float));
  std::vector<float> importance_;  ///< of each column
};

}  // namespace

void write_original(const Graph& graph, const Executor& executor, TensorId id,
                    const Executor::Piece& fill, const Executor::Piece& note) {
  if (is_quantized(graph.type(id).dtype)) {
    Quantizer quantizer(graph.cpu(), graph.type(id), fill);
    executor.write(
        id, [&](Index first, const TensorView& blocks) { quantizer.write(first, blocks, note); });
    return;
  }
  // Small pieces are checked while they are still in the cache.
  executor.write(id, in_even_pieces([&](Index first, const TensorView& values) {
                   fill(first, values);
                   note(first, values);
                 }));
}

Bytes quantizing_bytes(const Graph& graph) {
  Bytes most = 0;
  for (const TensorId id : graph.persistent_tensors())
    if (const TensorType type = graph.type(id); is_quantized(type.dtype))
      most = std::max(most, piece_bytes + ColumnImportance::bytes_per_column * type.shape[-1]);
  return most;
}

void read_original(const Graph& graph, const Executor& executor, TensorId id,
                   const Executor::Piece& take) {
  const Original* original = graph.tensors()[id].original.get();
  if (original == nullptr) {
    executor.read(id, take);
    return;
  }
  alignas(float) std::array<std::byte, 32 * kib> buffer;
  const Index most = std::ssize(buffer) / size_of(original->dtype);
  for (Index first = 0, count = graph.type(id).shape.elements(); first < count; first += most) {
    const TensorView values{buffer.data(), {std::min(most, count - first)}, original->dtype};
    original->values->read(bytes_of(values.dtype, first), std::span(values.data, values.bytes()));
    take(first, values);
  }
}

}  // namespace snug
