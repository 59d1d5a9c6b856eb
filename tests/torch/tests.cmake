snug_add_tests(torch snug::torch)
set_target_properties(torch_tests PROPERTIES CXX_SCAN_FOR_MODULES OFF)

# snug_torch is the release build's, and runs in the Python that has this PyTorch.
snug_add_scripts(Python torch "${Torch_ROOT}/bin/python"
  "PYTHONPATH=${PROJECT_SOURCE_DIR}/build/release/python")
