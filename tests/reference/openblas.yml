# What ./dev installs into build/openblas-env: environment.yml's PyTorch, built for OpenBLAS.
# MKL is slow on some of AMD's processors.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_generic*
  - libblas=*=*openblas
  - libopenblas=0.3.34=openmp*  # shares PyTorch's threads
  - transformers=5.17.0
  - peft=0.18.1
  - numpy=2.5.4
