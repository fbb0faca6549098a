rankrun_find_library(cmocka cmocka.h libcmocka-dev ANY_KIND)

file(GLOB unit_tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS unit_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE rankrun_core lib::cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
