// Everything that Snug asks of the operating system.
export module snug.os;

export import snug.core;
export import :arena;
export import :child;
export import :console;
export import :disk;
export import :file;
export import :process;
export import :tier;
