cmake_minimum_required(VERSION 3.16)
project(rankrun VERSION 0.1.0 LANGUAGES C)

option(RANKRUN_STATIC_LIBRARIES "Link the libraries into the binary, so that hosts need none" ON)
option(RANKRUN_WERROR "Treat warnings as errors" OFF)
option(RANKRUN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RANKRUN_FUZZ "Build the fuzzer, which needs Clang" OFF)
option(RANKRUN_TESTS "Build the unit tests, which need cmocka" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
# The binary is sent to every host, so its size is part of the first start.
set(CMAKE_C_FLAGS_RELEASE "-Os -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE RANKRUN_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -fstack-protector-strong -fno-math-errno)
add_link_options(-Wl,--as-needed,--gc-sections,-z,relro,-z,now)
if(RANKRUN_WERROR)
  add_compile_options(-Werror)
endif()
if(RANKRUN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(RANKRUN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -O0 -g1)
  # Loops add a count of 0 to an empty array, which is NULL; only Clang objects.
  add_compile_options(-fno-sanitize=pointer-overflow)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/Libraries.cmake)
find_package(Threads REQUIRED)
rankrun_find_library(event_core event2/event.h libevent-dev)
rankrun_find_library(hwloc hwloc.h libhwloc-dev)
rankrun_find_library(jansson jansson.h libjansson-dev)
rankrun_find_library(pcre2-8 pcre2.h libpcre2-dev)
rankrun_find_library(sodium sodium.h libsodium-dev)
rankrun_find_library(yaml yaml.h libyaml-dev)
include(cmake/Sites.cmake)
include(cmake/Scripts.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(cli/main|machine/no_udev)\\.c$")
# Every byte of the ranks' output passes through these.
file(GLOB_RECURSE hot_sources src/base/*.c src/bench/logs/*.c src/link/*.c src/metrics/*.c
     src/output/*.c)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
add_library(rankrun_core STATIC ${sources})
target_include_directories(rankrun_core PUBLIC src PRIVATE ${CMAKE_BINARY_DIR}/generated)
target_link_libraries(rankrun_core PUBLIC lib::event_core lib::hwloc lib::jansson lib::sodium
                      lib::pcre2-8 lib::yaml Threads::Threads ${CMAKE_DL_LIBS} m)
if(RANKRUN_STATIC_LIBRARIES)
  add_library(no_udev STATIC src/machine/no_udev.c)
  # libc comes first: it has what hwloc wants of libm, which then need not be loaded.
  target_link_libraries(lib::hwloc INTERFACE no_udev c m)
endif()

add_executable(rankrun src/cli/main.c)
target_link_libraries(rankrun PRIVATE rankrun_core)
if(RANKRUN_SANITIZE)
  target_sources(rankrun PRIVATE tests/sanitizer_suppressions.c)
else()
  # The binary is sent to every host, so it is stripped.
  target_link_options(rankrun PRIVATE $<$<CONFIG:Release>:-s>)
endif()
if(RANKRUN_OLD_GLIBC)
  # Debian's libevent expects these of glibc 2.36.
  target_link_options(rankrun_core PUBLIC LINKER:--defsym=arc4random=randombytes_random
                      LINKER:--defsym=arc4random_buf=randombytes_buf)
  target_link_libraries(lib::event_core INTERFACE lib::sodium)
endif()
include(cmake/Packages.cmake)

add_executable(workload EXCLUDE_FROM_ALL benchmarks/workload.c)

add_executable(fuzz EXCLUDE_FROM_ALL tests/fuzz/fuzz.c)
target_link_libraries(fuzz PRIVATE rankrun_core)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

if(RANKRUN_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
