# What is installed, and the packages that hold it.
if(SKBUILD)
  install(TARGETS rankrun DESTINATION ${SKBUILD_SCRIPTS_DIR})
  set(share ${SKBUILD_DATA_DIR}/share)
else()
  install(TARGETS rankrun DESTINATION bin)
  set(share share)
endif()

# rankrun_install_output(PATH WORD...): installs what "rankrun WORD..." prints, as share/PATH.
function(rankrun_install_output path)
  get_filename_component(directory ${path} DIRECTORY)
  add_custom_command(TARGET rankrun POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory share/${directory}
    COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:rankrun> ${ARGN} > share/${path})
  install(FILES ${CMAKE_BINARY_DIR}/share/${path} DESTINATION ${share}/${directory})
endfunction()

if(CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING)
  # Only the binary knows its commands, so the whole directory is installed.
  add_custom_command(TARGET rankrun POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E remove_directory share/man/man1
    COMMAND ${CMAKE_COMMAND} -E make_directory share/man/man1
    COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:rankrun> manual-pages share/man/man1)
  install(DIRECTORY ${CMAKE_BINARY_DIR}/share/man DESTINATION ${share})
  rankrun_install_output(bash-completion/completions/rankrun completion bash)
  rankrun_install_output(zsh/site-functions/_rankrun completion zsh)
  rankrun_install_output(zsh/vendor-completions/_rankrun completion zsh) # Debian's place
  rankrun_install_output(fish/vendor_completions.d/rankrun.fish completion fish)
endif()
install(DIRECTORY sites DESTINATION ${share}/rankrun)
install(FILES docs/job.schema.json DESTINATION ${share}/rankrun)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${share}/doc/rankrun)
install(DIRECTORY docs examples DESTINATION ${share}/doc/rankrun USE_SOURCE_PERMISSIONS)
foreach(library IN ITEMS libevent libhwloc libjansson libpcre2 libsodium libyaml)
  set(licence /usr/share/doc/${library}-dev/copyright)
  if(RANKRUN_STATIC_LIBRARIES AND EXISTS ${licence})
    get_filename_component(licence ${licence} REALPATH)
    install(FILES ${licence} DESTINATION ${share}/doc/rankrun/licences RENAME ${library})
  elseif(RANKRUN_STATIC_LIBRARIES)
    message(STATUS "${licence} is not there; add that licence before you pass the binary on")
  endif()
endforeach()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME rankrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Launches, supervises and measures distributed training")
set(CPACK_PACKAGE_CONTACT "The rankrun authors")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openssh-client, rsync")
include(CPack)
