# find_package(vigil) defines vigil::vigil (the library), vigil::gperftools (its stand-in for
# libprofiler, where installed) and vigil::cli (the command). Paths are relative to this file.
get_filename_component(_vigil_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_vigil_prefix "${_vigil_prefix}/../../.." ABSOLUTE)

function(_vigil_import target file)
  set(path "${_vigil_prefix}/lib/${file}")
  if(TARGET ${target} OR NOT EXISTS "${path}")
    return()
  endif()
  add_library(${target} SHARED IMPORTED)
  # The flag keeps the library in a program that calls none of it. Unlike a link option, it also
  # passes through a static library that links the target privately.
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${path}"
    INTERFACE_INCLUDE_DIRECTORIES "${_vigil_prefix}/include"
    INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--no-as-needed,\"${path}\",--pop-state")
endfunction()

_vigil_import(vigil::vigil libvigil.so)
_vigil_import(vigil::gperftools libvigil-gperftools.so)
if(NOT TARGET vigil::cli)
  add_executable(vigil::cli IMPORTED)
  set_target_properties(vigil::cli PROPERTIES IMPORTED_LOCATION "${_vigil_prefix}/bin/vigil")
endif()
unset(_vigil_prefix)
