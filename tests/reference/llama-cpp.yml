# What ./dev installs into build/llama-cpp-env: llama.cpp, and what make_gguf.py needs.
channels: [conda-forge, nodefaults]
dependencies:
  - llama.cpp=9222=cpu*
  - python=3.12
  - gguf=0.17.1
  - numpy=2.5.4
  - safetensors=0.8.0
