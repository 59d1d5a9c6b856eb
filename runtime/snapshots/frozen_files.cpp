module;
#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

module snug.snapshots;

namespace snug {

struct FrozenFiles::Stored {
  data::Array array;
  File::Version version = array.file().version();

  void require_unchanged() const {
    if (array.file().version() != version)
      throw InputError(
          array.name() +
          " has changed during the run (its size or its time of modification), and the run "
          "reads its frozen weights from there; a snapshot resumes if the weights are the same");
  }
};

class FrozenFiles::TileSource final : public Source {
 public:
  TileSource(std::shared_ptr<const Stored> stored, const Graph::Tensor& tensor)
      : stored_(std::move(stored)),
        count_(tensor.type.shape.elements()),
        first_(tensor.first_element()),
        dtype_(tensor.type.dtype) {}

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

void FrozenFiles::require_unchanged() const {
  for (const auto& [name, stored] : weights_) stored->require_unchanged();
}

void FrozenFiles::attach_to(Graph& graph) const {
  for (const TensorId id : graph.persistent_tensors()) {
    Graph::Tensor& tensor = graph.tensor(id);
    const auto found = weights_.find(tensor.name);
    tensor.source =
        found == weights_.end() ? nullptr : std::make_shared<TileSource>(found->second, tensor);
  }
}

}  // namespace snug
