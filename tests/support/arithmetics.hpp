#pragma once

#include <vector>

import snug.kernels;

namespace snug {

/// Every way in which this machine can multiply bf16.
inline std::vector<Arithmetic> bf16_arithmetics() {
  std::vector all{Arithmetic::Bf16Widened, Arithmetic::Bf16Emulated};
  for (const Arithmetic native : {Arithmetic::Bf16Avx512, Arithmetic::Bf16Amx})
    if (native <= kernels::best_bf16()) all.push_back(native);
  return all;
}

}  // namespace snug
