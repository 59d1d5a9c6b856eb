# What ./dev installs into build/reference-env: the libraries that Snug is compared with.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - transformers=5.17.0
  - peft=0.18.1
  - tokenizers=0.23.3
  - safetensors=0.8.0
  - numpy=2.5.4
  - matplotlib-base=3.10.9
  - pillow=12.3.0
  - torchvision=0.28.0=cpu*
  - scikit-learn=1.9.1
  - pip
  - pip:
      - sentence-transformers==6.3.0  # conda-forge's does not accept Transformers 5
