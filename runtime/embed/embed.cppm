// Training inside a host's process; see docs/guide/embedding.md.
export module snug.embed;

export import :arrays;
export import :custom;
export import :model;
export import :trainer;
