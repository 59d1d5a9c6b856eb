module snug.embed:built_in;

import snug.models;
import :model;

/// A host compiles Layer's interface, which therefore cannot name a type of the models module.
struct snug::Layer::BuiltIn : nn::Layer {};
