module;
#include <span>

module snug.data;

namespace snug::data {

Sample::Sample(const SampleFormat& format)
    : memory_(Loader::buffer_bytes(format, 1)),
      input{memory_.bytes().data(), format.input.shape, format.input.dtype()},
      target{input.data + input.bytes(), format.target.shape, format.target.dtype()} {}

}  // namespace snug::data
