# Writes the Python hook as C initialisers. Its modules become a zip file, since Python can import
# from one that is only in memory.
set(python ${CMAKE_SOURCE_DIR}/src/agent/python)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${python} ${python}/rankrun_*.py)
list(APPEND modules sitecustomize.py)
foreach(name starter.py deep_check.py ${modules})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${python}/${name})
endforeach()

function(rankrun_embed path name)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(GENERATE OUTPUT ${generated}/${name}.inc CONTENT "${bytes}\n")
endfunction()

execute_process(COMMAND ${CMAKE_COMMAND} -E tar cf ${CMAKE_BINARY_DIR}/hook.zip --format=zip
                        --mtime=2020-01-01 ${modules} WORKING_DIRECTORY ${python})
rankrun_embed(${CMAKE_BINARY_DIR}/hook.zip python_hook)
rankrun_embed(${python}/starter.py preload_starter)
rankrun_embed(${python}/deep_check.py deep_check_script)
