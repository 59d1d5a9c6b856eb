// `import snug;`. This list is the whole of the C++ interface.
module;
#include <snug/layer_call.hpp>

export module snug;

export import :accumulation;
import snug.accumulate;
import snug.embed;
import snug.pool;
import snug.report;
import snug.sampling;
import snug.schedule;
import snug.store;

// NOLINTBEGIN(misc-unused-using-decls): they are exports.
export namespace snug {

// Sizes and errors
using snug::BudgetError;
using snug::Bytes;
using snug::Cancelled;
using snug::Error;
using snug::format_bytes;
using snug::gib;
using snug::Index;
using snug::InputError;
using snug::kib;
using snug::mib;
using snug::parse_bytes;
using snug::Shape;

// Models and training: docs/guide/embedding.md
using snug::Counters;
using snug::DenseArray;
using snug::estimate;
using snug::Evaluation;
using snug::GenerateOptions;
using snug::Generation;
using snug::Inputs;
using snug::Layer;
using snug::memory_left;
using snug::Model;
using snug::OwnedArray;
using snug::PlanReport;
using snug::Positions;
using snug::RowSource;
using snug::Samples;
using snug::StepResult;
using snug::summary;
using snug::TextRow;
using snug::TextView;
using snug::to_json;
using snug::TokenCallback;
using snug::Trainer;
using snug::TrainerOptions;
using snug::TrainerStatistics;
using snug::Weight;
using snug::WeightInfo;

// Custom layers: docs/guide/embedding.md
using snug::check_gradients;
using snug::CustomLayer;
using snug::GradientCheck;
using snug::GradientCheckOptions;
using snug::LayerCall;

// The accumulator: docs/guide/own-loop.md
using snug::Accumulator;
using snug::AccumulatorOptions;
using snug::ArrayList;
using snug::BatchAccumulator;
using snug::check_batch_sizes;
using snug::Extents;
using snug::Gradients;
using snug::largest_micro_batch;
using snug::MemoryNeed;
using snug::Reduction;
using snug::steps_for_batch;

// The checkpoint store and the buffer pool: docs/guide/own-loop.md
using snug::BufferPool;
using snug::CheckpointStore;
using snug::LayerFacts;
using snug::PoolOptions;
using snug::PoolStatistics;
using snug::Reuse;
using snug::StoreOptions;
using snug::StoreStatistics;

}  // namespace snug

export namespace snug::layers {

using layers::avg_pool2d;
using layers::batch_norm;
using layers::concat;
using layers::conv2d;
using layers::Conv2dOptions;
using layers::dropout;
using layers::flatten;
using layers::gelu;
using layers::global_avg_pool;
using layers::group_norm;
using layers::layer_norm;
using layers::linear;
using layers::max_pool2d;
using layers::PoolingOptions;
using layers::relu;
using layers::sigmoid;
using layers::silu;
using layers::sum;
using layers::tanh;

}  // namespace snug::layers
// NOLINTEND(misc-unused-using-decls)
