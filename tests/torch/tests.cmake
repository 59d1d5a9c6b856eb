snug_add_tests(torch snug::torch)
set_target_properties(torch_tests PROPERTIES CXX_SCAN_FOR_MODULES OFF)

# snug_torch is the release build's, and runs in the Python that has this PyTorch.
file(GLOB scripts CONFIGURE_DEPENDS torch/test_*.py)
foreach(script IN LISTS scripts)
  get_filename_component(name "${script}" NAME_WE)
  add_test(NAME Python.${name} COMMAND "${Torch_ROOT}/bin/python" -B -m unittest --verbose ${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/torch")
  set_tests_properties(Python.${name} PROPERTIES
    COST 10 ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/build/release/python")
endforeach()
