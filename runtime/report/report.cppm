// What Snug tells its users: plain results, and each as text for people and as one line of JSON.
export module snug.report;

export import snug.core;
export import :failure;
export import :plan;
export import :results;
