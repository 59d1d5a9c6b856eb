if(SNUG_LIBTORCH)
  snug_add_tests(torch snug::torch)
  set_target_properties(torch_tests PROPERTIES CXX_SCAN_FOR_MODULES OFF)
endif()

if(SNUG_PYTHON)
  file(GLOB scripts CONFIGURE_DEPENDS torch/test_*.py)
  foreach(script IN LISTS scripts)
    get_filename_component(name "${script}" NAME_WE)
    add_test(NAME Python.${name} COMMAND Python::Interpreter -B -m unittest --verbose ${name}
             WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/torch")
    # Tests run side by side, where a thread that spins takes another test's core.
    set_tests_properties(Python.${name} PROPERTIES
      COST 10 ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OMP_WAIT_POLICY=passive")
  endforeach()
endif()
