// The one trainer. The command and the library are its clients.
export module snug.trainer;

export import :core;
export import :generation;
export import :schedule;
export import :storage;
