# `cmake --install`, and two Debian packages, so that a loader host does without libtorch.

install(TARGETS feedbench feedbench-server DESTINATION bin COMPONENT loader)
install(DIRECTORY "${CMAKE_BINARY_DIR}/share/feedbench" DESTINATION share COMPONENT loader
        PATTERN __pycache__ EXCLUDE)
# The program has them compiled in. These are for reading, and for starting one's own from.
install(DIRECTORY bench/scenarios DESTINATION share/feedbench COMPONENT loader)
install(DIRECTORY docs DESTINATION share/doc/feedbench COMPONENT loader)
install(FILES README.md LICENSE DESTINATION share/doc/feedbench COMPONENT loader)
install(TARGETS feedbench-trainer DESTINATION bin COMPONENT trainer)
install(TARGETS loopback-only DESTINATION lib/feedbench COMPONENT trainer)
install(TARGETS torch-module DESTINATION lib/feedbench COMPONENT trainer)
# Libraries outside the system's folders, such as a wheel's libtorch, are found where they were.
set_target_properties(feedbench feedbench-server feedbench-trainer torch-module
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The feedbench project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Benchmarks local against remote data loading")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_LOADER_PACKAGE_NAME feedbench)
set(CPACK_DEBIAN_LOADER_DESCRIPTION "The command line and the loader server.")
set(CPACK_DEBIAN_LOADER_PACKAGE_SUGGESTS "feedbench-trainer, python3-venv")
set(CPACK_DEBIAN_TRAINER_PACKAGE_NAME feedbench-trainer)
set(CPACK_DEBIAN_TRAINER_DESCRIPTION "The libtorch trainer that run, net and peers measure with.")
set(CPACK_DEBIAN_TRAINER_PACKAGE_DEPENDS "feedbench (= ${PROJECT_VERSION}), libopenblas0-pthread")
include(CPack)
