// The maths that ops share, or that is too long for an op's own file. No kernel allocates, and the
// order of its sums depends on neither the threads nor the micro-batch.
export module snug.kernels;

export import snug.core;
export import :attention;
export import :contrastive;
export import :conversion;
export import :convolution;
export import :elementwise;
export import :matmul;
export import :matrix;
export import :memory;
export import :ordered_sums;
export import :routines;
export import :summation;
export import :threads;
