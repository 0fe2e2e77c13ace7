# The installed tree has the build's layout, since Vigil's parts find each other by relative paths.
include(CMakePackageConfigHelpers)
set(PACKAGING ${PROJECT_SOURCE_DIR}/packaging)

# Makes build/share/PATH from what `vigil manual FORM` prints, and any files after it.
function(add_manual form path)
  set(output ${CMAKE_BINARY_DIR}/share/${path})
  get_filename_component(folder ${output} DIRECTORY)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND vigil manual ${form} > ${output}
    COMMAND cat /dev/null ${ARGN} >> ${output}
    DEPENDS vigil ${ARGN}
    VERBATIM)
  set(MANUALS ${MANUALS} ${output} PARENT_SCOPE)
endfunction()

add_manual(man man/man1/vigil.1)
add_manual(bash bash-completion/completions/vigil ${PACKAGING}/completion.bash)
add_manual(zsh zsh/site-functions/_vigil)
add_custom_target(manual ALL DEPENDS ${MANUALS})

# What scripts/package needs to know of the build.
file(CONFIGURE OUTPUT packaging/toolchain CONTENT [[
version='@PROJECT_VERSION@' machine='@CMAKE_SYSTEM_PROCESSOR@' sysroot='@CMAKE_SYSROOT@'
compiler='@CMAKE_C_COMPILER@' strip='@CMAKE_STRIP@' multiarch='@CMAKE_LIBRARY_ARCHITECTURE@'
]] @ONLY)
configure_file(${PACKAGING}/vigil.pc.in packaging/vigil.pc @ONLY)
write_basic_package_version_file(packaging/vigil-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)

# Whatever the umask of the one who built or installs, everyone may read and run it.
set(RUNNABLE OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${RUNNABLE})
install(TARGETS vigil DESTINATION bin)
install(DIRECTORY ${CMAKE_BINARY_DIR}/lib ${CMAKE_BINARY_DIR}/share include DESTINATION .
        PATTERN *.a EXCLUDE)
install(DIRECTORY ${CMAKE_BINARY_DIR}/libexec DESTINATION . OPTIONAL FILE_PERMISSIONS ${RUNNABLE})
install(FILES ${CMAKE_BINARY_DIR}/packaging/vigil.pc DESTINATION lib/pkgconfig)
install(FILES ${PACKAGING}/vigil-config.cmake
              ${CMAKE_BINARY_DIR}/packaging/vigil-config-version.cmake
        DESTINATION lib/cmake/vigil)
install(FILES python/vigil.py DESTINATION share/vigil/python)
install(FILES LICENSE README.md CHANGELOG.md DESTINATION share/doc/vigil OPTIONAL)
install(DIRECTORY go DESTINATION share/vigil)
install(DIRECTORY docs examples DESTINATION share/doc/vigil)

# scripts/uninstall reads this list, so it needs no build and follows a tree that was moved.
install(CODE [[
  set(listing "")
  foreach(path IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
    get_filename_component(root "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    get_filename_component(path "${path}" ABSOLUTE)
    file(RELATIVE_PATH path "${root}" "${path}")
    string(APPEND listing "${path}\n")
  endforeach()
  file(WRITE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/vigil/installed-files" "${listing}")
]])
