# Defines lib::NAME, or stops and names the Debian package that has it.
function(rankrun_find_library name header package)
  set(file ${name})
  set(kind SHARED)
  if(RANKRUN_STATIC_LIBRARIES AND NOT "ANY_KIND" IN_LIST ARGN)
    set(file lib${name}.a)
    set(kind STATIC)
  endif()
  find_library(${name}_${kind}_FILE ${file})
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_${kind}_FILE OR NOT ${name}_INCLUDE_DIR)
    message(FATAL_ERROR
      "Cannot find ${file} and ${header}. On Debian or Ubuntu, install ${package}, or run "
      "scripts/install build. Where only shared libraries exist, configure with "
      "-DRANKRUN_STATIC_LIBRARIES=OFF; hosts then need them too.")
  endif()
  add_library(lib::${name} UNKNOWN IMPORTED)
  set_target_properties(lib::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_${kind}_FILE}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()
