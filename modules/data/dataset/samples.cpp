module;
#include <span>

module snug.dataset;

namespace snug::data {

Sample::Sample(const SampleFormat& format)
    : memory_(format.bytes()),
      input{memory_.bytes().data(), format.input.shape, format.input.dtype()},
      target{input.data + input.bytes(), format.target.shape, format.target.dtype()} {}

}  // namespace snug::data
