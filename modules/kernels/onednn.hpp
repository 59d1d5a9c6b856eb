// A oneDNN primitive that is called again and again on memory that the caller owns.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <oneapi/dnnl/dnnl.hpp>
#include <utility>
#include <vector>

#include "team.hpp"

namespace snug::onednn {

inline const dnnl::engine& engine() {
  // One engine, so that equal primitives share their code through oneDNN's cache.
  static const dnnl::engine shared(dnnl::engine::kind::cpu, 0);
  return shared;
}

inline dnnl::primitive_attr with_own_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// The stream and argument objects that one thread needs, made once.
class Caller {
 public:
  /// `roles` are DNNL_ARG_ values, in the order in which `operator()` takes their addresses.
  Caller(dnnl::primitive primitive, const dnnl::primitive_desc_base& description,
         std::initializer_list<int> roles)
      : primitive_(std::move(primitive)), stream_(engine()) {
    for (const int role : roles) {
      const auto layout = description.query_md(dnnl::query::exec_arg_md, role);
      memories_.emplace_back(layout, engine(), nullptr);
      if (!layout.is_zero()) arguments_.push_back({role, memories_.back().get()});
    }
  }

  void operator()(std::initializer_list<const void*> addresses) const {
    const team::SerialLibraries serial;
    auto memory = memories_.begin();
    for (const void* address : addresses) (memory++)->set_data_handle(const_cast<void*>(address));
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                               arguments_.data()),
        "oneDNN could not run a primitive");
  }

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace snug::onednn
