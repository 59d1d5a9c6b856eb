// Compiled for processors with bf16 instructions, and once more for any processor, so that tests
// can run the same packing and tiles everywhere.
#include "pair_product.hpp"

#ifdef __AVX512BF16__
#include "amx.hpp"
#endif

namespace snug::simd {

using namespace SNUG_SIMD_NAMESPACE;

#ifdef __AVX512BF16__
constinit const Multiplier avx512_bf16 = pair_multiplier(pair_product<VectorTiles>, 1024, 256);
constinit const Multiplier amx_bf16 = pair_multiplier(amx_product, 1536, 384);
#else
constinit const Multiplier emulated_bf16 = pair_multiplier(pair_product<VectorTiles>, 1024, 256);
#endif

}  // namespace snug::simd
