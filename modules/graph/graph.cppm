// A program as a DAG of ops. Shapes leave out the axis of the samples, so one graph, and one plan
// of it, serve a micro-batch of any size up to the planned one.
export module snug.graph;

export import snug.core;
export import :backward;
export import :binding;
export import :builder;
export import :call;
export import :op;
export import :tiling;
