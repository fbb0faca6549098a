# The toolchain of scripts/package: Debian's compiler and static libraries, on glibc 2.28.
set(tools ${CMAKE_CURRENT_LIST_DIR}/../build/tools)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MACHINE)
set(CMAKE_C_COMPILER ${MACHINE}-linux-gnu-gcc)
get_filename_component(CMAKE_SYSROOT ${tools}/glibc-${MACHINE}/${MACHINE}-conda-linux-gnu/sysroot
                       ABSOLUTE)
set(libraries ${tools}/libraries-${MACHINE}/usr)
set(CMAKE_LIBRARY_PATH ${libraries}/lib/${MACHINE}-linux-gnu)
set(CMAKE_INCLUDE_PATH ${libraries}/include)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE NEVER)

# --sysroot alone would leave Debian's own C library first.
set(CMAKE_C_FLAGS_INIT "-isystem ${CMAKE_SYSROOT}/usr/include")
string(APPEND CMAKE_C_FLAGS_INIT " -isystem ${libraries}/include/${MACHINE}-linux-gnu")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-B${CMAKE_SYSROOT}/usr/lib64 -L${CMAKE_SYSROOT}/lib64")
set(RANKRUN_OLD_GLIBC ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")

cmake_host_system_information(RESULT own_machine QUERY OS_PLATFORM)
if(NOT MACHINE STREQUAL own_machine)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${MACHINE})
  # Debian's cross C library has no modules for iconv.
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${MACHINE} -L /usr/${MACHINE}-linux-gnu -E
      LD_LIBRARY_PATH=${CMAKE_LIBRARY_PATH} -E GCONV_PATH=${CMAKE_SYSROOT}/usr/lib64/gconv)
endif()
