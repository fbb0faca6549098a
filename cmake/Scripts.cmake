# Writes the scripts that the binary carries as C initialisers. The Python hook's modules become a zip
# file, since Python can import from one that is only in memory.
set(python ${CMAKE_SOURCE_DIR}/src/agent/python)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${python} ${python}/rankrun_*.py)
list(APPEND modules sitecustomize.py)
foreach(name ${modules})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${python}/${name})
endforeach()

function(rankrun_embed path name)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(GENERATE OUTPUT ${generated}/${name}.inc CONTENT "${bytes}\n")
endfunction()

function(rankrun_embed_source path name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  rankrun_embed(${path} ${name})
endfunction()

execute_process(COMMAND ${CMAKE_COMMAND} -E tar cf ${CMAKE_BINARY_DIR}/hook.zip --format=zip
                        --mtime=2020-01-01 ${modules} WORKING_DIRECTORY ${python})
rankrun_embed(${CMAKE_BINARY_DIR}/hook.zip python_hook)
rankrun_embed_source(${python}/starter.py preload_starter)
rankrun_embed_source(${python}/deep_check.py deep_check_script)
rankrun_embed_source(${CMAKE_SOURCE_DIR}/src/plan/container_runtimes.sh container_runtimes)
