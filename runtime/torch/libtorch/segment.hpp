// One call of a function whose saved tensors can be dropped and filled in again. Autograd builds
// the very graph of the plain call, so it sums gradients in the same order. They are right, then,
// if all that is filled in has the fingerprint of what was dropped.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fingerprint.hpp"
#include "journal.hpp"
#include "saving.hpp"

namespace snug_torch {

/// What autograd holds in the place of a tensor.
class Slot {
 public:
  /// How a tensor lies in the call's input, so that it can be had from a later copy of that.
  struct View {
    std::vector<std::int64_t> strides;
    std::int64_t offset;
  };

  void fill(const at::Tensor& tensor);
  void clear() { tensor_.reset(); }
  bool is_empty() const { return !tensor_.defined(); }
  const at::Tensor& peek() const { return tensor_; }
  /// Throws if it has been written to since.
  at::Tensor get(const std::string& owner) const;

  /// Empties it, and remembers whether it was written to.
  void drop();
  bool is_spoiled() const { return spoiled_ || (!is_empty() && version_of(tensor_) != version_); }

  std::optional<View> view;
  std::optional<Fingerprint> fingerprint;  ///< of what was dropped; a kernel's workspace has none

 private:
  at::Tensor tensor_;
  std::int64_t version_ = 0;
  bool spoiled_ = false;
};

class Segment {
 public:
  /// Gives autograd its way to a slot. Captured tensors stay in theirs, and need none.
  using Access = std::function<Unpack(const std::shared_ptr<Slot>&)>;

  explicit Segment(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  /// All slots are full afterwards.
  void run(std::span<const at::Tensor> inputs, const std::function<void()>& body,
           const Access& access);
  /// Empties the slots that are views of `input`, if that is defined, and with `all` the rest too.
  void drop(const at::Tensor& input, bool all);
  /// `body` must do what it did. Unless it has to `finish`, it is stopped once the slots are full.
  void repeat(const std::function<void()>& body, bool fills, bool finish);
  void fill_views(const at::Tensor& input) const;

  [[noreturn]] void refuse_other_result() const;

 private:
  struct Entry {
    std::weak_ptr<Slot> slot;
    std::vector<std::int64_t> sizes;
    at::ScalarType dtype;
    bool stays;  ///< since to drop it would free nothing
  };

  std::string name_;
  Journal journal_;
  std::vector<Entry> saved_;
};

/// Whether `tensor` can be a Slot::View of `input`.
bool lies_in(const at::Tensor& tensor, const at::Tensor& input);

}  // namespace snug_torch
