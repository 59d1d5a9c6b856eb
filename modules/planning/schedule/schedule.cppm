// What the planning half of Snug works on: plain data, with no kernels in it.
export module snug.schedule;

export import snug.core;
export import :chain;
export import :lifetimes;
export import :problem;
export import :statistics;
export import :transfers;
