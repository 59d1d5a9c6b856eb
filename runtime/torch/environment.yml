# What ./dev installs into build/torch-env, for the libtorch and Python adapters.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - libtorch=2.13.0=cpu*
  - pytorch-cpu=2.13.0
  - pip
  # Tests and benchmarks
  - transformers=5.17.0
  - timm=1.0.27
  - peft=0.18.1
  - accelerate=1.13.0
