// What a function reads and changes beside its inputs. A function names neither the modules nor the
// buffers that it uses, so its ops are watched.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace snug_torch {

class Journal {
 public:
  /// Runs `body`, and notes how things stood before it.
  void record(std::span<const at::Tensor> inputs, const std::function<void()>& body);
  /// Runs `body` as things stood then, and undoes what it does. `name` is for errors.
  void replay(const std::string& name, const std::function<void()>& body);
  /// Undoes what `record` did.
  void roll_back() const { restore(past_); }

  /// Whether it was there before the function ran, and is no input.
  bool is_captured(const at::Tensor& tensor) const;

  /// Whether a kernel saved it beside its result, with gaps that it did not write. Its bits then do
  /// not repeat, but it follows from the kernel's inputs, whose bits do.
  bool is_workspace(const at::Tensor& tensor) const;

  void note_workspace(const c10::IValue& value);
  // For each outermost op.
  void note_argument(const c10::IValue& value, const std::function<bool()>& is_written);
  void note_result(const c10::IValue& value);

 private:
  struct Captured {
    at::Tensor tensor;
    std::int64_t version;
    bool written = false;
  };
  struct Value {
    at::Tensor target;
    at::Tensor value;
    std::int64_t version;
  };
  struct Draws {
    at::Generator generator;
    at::Tensor state;
  };
  /// Of all that the function changes.
  struct Moment {
    std::vector<Value> values;
    std::vector<Draws> draws;
  };
  struct Autocast {
    at::DeviceType device;
    bool enabled;
    at::ScalarType dtype;
  };

  void note_generator(const at::Generator& generator);
  void note_device(at::Device device);
  Moment present() const;
  static void restore(const Moment& moment);
  void swap_autocast();

  /// By storage. Those that are not captured have no tensor.
  std::unordered_map<const void*, Captured> seen_;
  /// Weak, so that each address stays theirs and their memory does not.
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> workspaces_;
  Moment past_;
  std::vector<Autocast> autocast_;
};

}  // namespace snug_torch
