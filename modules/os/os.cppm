// Everything that Snug asks of the operating system.
export module snug.os;

export import snug.core;
export import :arena;
export import :file;
export import :resources;
export import :subprocess;
export import :tier;
export import :worker;
