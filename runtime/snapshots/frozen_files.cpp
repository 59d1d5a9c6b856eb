module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

module snug.snapshots;

import snug.models;

namespace snug {
namespace {

/// A weight's random first values, as F32.
class SeedSource final : public Source {
 public:
  SeedSource(const Graph::Tensor& tensor, std::uint64_t seed)
      : tensor_{.name = tensor.name, .type = tensor.type, .init = tensor.init, .tile = tensor.tile},
        seed_(seed) {}

  void read(Bytes offset, std::span<std::byte> into) const override {
    constexpr Bytes size = size_of(DType::F32);
    const Index count =
        std::min(std::ssize(into) / size, tensor_.type.shape.elements() - offset / size);
    nn::initialize(tensor_, seed_, offset / size, {into.data(), {count}});
  }

 private:
  Graph::Tensor tensor_;
  std::uint64_t seed_;
};

}  // namespace

struct FrozenFiles::Stored {
  data::Array array;
  File::Version version = array.file().version();

  bool is_unchanged() const { return array.file().version() == version; }
  void require_unchanged() const {
    if (!is_unchanged())
      throw InputError(
          array.name() +
          " has changed during the run (its size or its time of modification), and the run "
          "reads its frozen weights from there; a snapshot resumes if the weights are the same");
  }
};

class FrozenFiles::TileSource final : public Source {
 public:
  TileSource(std::shared_ptr<const Stored> stored, const Graph::Tensor& tensor, DType dtype)
      : stored_(std::move(stored)),
        count_(tensor.type.shape.elements()),
        first_(tensor.first_element()),
        dtype_(dtype) {}

  void read(Bytes offset, std::span<std::byte> into) const override {
    const Index skipped = offset / size_of(dtype_);
    const Index count = std::min(std::ssize(into) / size_of(dtype_), count_ - skipped);
    const TensorView values{into.data(), {count}, dtype_};
    stored_->require_unchanged();  // first too, or a shortened file would be called truncated
    if (stored_->array.is_stored_as(dtype_))
      stored_->array.copy(first_ + skipped, values);
    else
      stored_->array.read(first_ + skipped, std::span(values.floats(), count));
    stored_->require_unchanged();
  }

 private:
  std::shared_ptr<const Stored> stored_;
  Index count_;
  Index first_;
  DType dtype_;
};

void FrozenFiles::set(const std::string& weight, const data::Array& stored) {
  if (std::shared_ptr<Stored>& known = weights_[weight]; known)
    *known = {stored};
  else
    known = std::make_shared<Stored>(Stored{stored});
}

bool FrozenFiles::are_unchanged() const {
  return std::ranges::all_of(weights_,
                             [](const auto& weight) { return weight.second->is_unchanged(); });
}

void FrozenFiles::require_unchanged() const {
  for (const auto& [name, stored] : weights_) stored->require_unchanged();
}

void FrozenFiles::attach_to(Graph& graph) const {
  for (const TensorId id : graph.persistent_tensors()) {
    Graph::Tensor& tensor = graph.tensor(id);
    const auto found = weights_.find(tensor.name);
    tensor.source = found == weights_.end()
                        ? nullptr
                        : std::make_shared<TileSource>(found->second, tensor, tensor.type.dtype);
  }
}

void FrozenFiles::attach_originals_to(Graph& graph, std::uint64_t seed) const {
  const auto original_of = [&](const Graph::Tensor& tensor) -> Original {
    const auto found = weights_.find(tensor.name);
    if (found == weights_.end()) return {DType::F32, std::make_unique<SeedSource>(tensor, seed)};
    const DType dtype = found->second->array.is_bf16() ? DType::BF16 : DType::F32;
    return {dtype, std::make_unique<TileSource>(found->second, tensor, dtype)};
  };
  for (const TensorId id : graph.persistent_tensors())
    if (Graph::Tensor& tensor = graph.tensor(id); is_quantized(tensor.type.dtype))
      tensor.original = std::make_shared<Original>(original_of(tensor));
}

}  // namespace snug
