// Compiled once per instruction set; SNUG_SIMD_TABLE names the table that this copy defines.
#include "table.hpp"

#include "dequantization.hpp"
#include "elementwise.hpp"
#include "normalization.hpp"
#include "packing.hpp"
#include "pooling.hpp"
#include "probability.hpp"
#include "product.hpp"
#include "summation.hpp"
#include "unpacked_product.hpp"
#include "winograd.hpp"

namespace snug::simd {

using namespace SNUG_SIMD_NAMESPACE;

constinit const Table SNUG_SIMD_TABLE{
    .relu = activation<Relu>,
    .gelu = activation<Gelu>,
    .gelu_tanh = activation<GeluTanh>,
    .silu = activation<Silu>,
    .tanh = activation<Tanh>,
    .sigmoid = activation<Sigmoid>,
    .add = add,
    .multiply = multiply,
    .dropout = dropout,
    .dot = dot,
    .widen = widen,
    .narrow = convert<float, Bf16>,
    .q8 = dequantizer<quantized::Q8Block>,
    .q4 = dequantizer<quantized::Q4Block>,
    .lanes = lanes,
    .exact = float_multiplier<float>,
    .rounding = float_multiplier<Rounded>,
    .unpacked_product = unpacked_product,
    .multiply_add = multiply_add,
    .winograd_2x2 = winograd_routines<TwoOutputs>,
    .winograd_4x4 = winograd_routines<FourOutputs>,
    .column_sums = column_sums,
    .column_squares = column_squares,
    .column_dots = column_dots,
    .column_affine = column_affine,
    .column_affine_gradient = column_affine_gradient,
    .layer_norm = layer_norm,
    .layer_norm_gradient = layer_norm_gradient,
    .rotate = rotate,
    .maximum = maximum,
    .sum_exp = sum_exp,
    .exponentiate = exponentiate,
    .softmax = softmax,
    .masked_softmax = masked_softmax,
    .masked_softmax_gradient = masked_softmax_gradient,
    .squared_error = squared_error,
    .squared_error_gradient = squared_error_gradient,
    .logistic_loss = logistic_loss,
    .logistic_loss_gradient = logistic_loss_gradient,
    .patch_max = patch_max,
    .patch_max_gradient = patch_max_gradient,
    .patch_mean = patch_mean,
    .patch_mean_gradient = patch_mean_gradient,
    .float_summation = summation<float>,
    .double_summation = summation<double>,
};

}  // namespace snug::simd
