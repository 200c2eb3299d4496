# For find_package(pragmanet). It defines the target pragmanet::pragmanet.
if(NOT TARGET pragmanet::pragmanet)
  get_filename_component(_pragmanet_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_pragmanet_prefix "${_pragmanet_prefix}/../../.." ABSOLUTE)
  add_library(pragmanet::pragmanet SHARED IMPORTED)
  set_target_properties(pragmanet::pragmanet PROPERTIES
    IMPORTED_LOCATION "${_pragmanet_prefix}/lib/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_pragmanet_prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_17)
  unset(_pragmanet_prefix)
endif()
