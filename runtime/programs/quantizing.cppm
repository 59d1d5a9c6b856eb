// Which of a program's weights model.quantize applies to.
export module snug.programs:quantizing;

import snug.config;
import :program;

namespace snug {

/// If the model asks for that. Throws InputError if there is nothing to quantise.
void quantize_frozen_weights(Program& program, const config::Model& model);

}  // namespace snug
