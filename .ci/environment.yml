# What ./dev lint installs into build/lint-env: the headers for tidy_scope.cpp.
channels: [conda-forge, nodefaults]
dependencies:
  - clangdev=22.1.0  # as clang-tools, in ../environment.yml
