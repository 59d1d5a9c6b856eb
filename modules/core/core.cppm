// The vocabulary that every other module shares.
export module snug.core;

export import :bytes;
export import :cpu;
export import :epilogue;
export import :errors;
export import :ids;
export import :install;
export import :names;
export import :random;
export import :rank_info;
export import :tensor;
