# `cmake --install`, which also lays out the programs in a wheel.

set(root "${PROJECT_SOURCE_DIR}")

install(TARGETS feedbench feedbench-server DESTINATION bin COMPONENT loader)
install(DIRECTORY "${CMAKE_BINARY_DIR}/share/feedbench" DESTINATION share COMPONENT loader
        PATTERN __pycache__ EXCLUDE)
# The program has them compiled in. These are for reading, and for starting one's own from.
install(DIRECTORY "${root}/bench/scenarios" DESTINATION share/feedbench COMPONENT loader)
install(DIRECTORY "${root}/docs" DESTINATION share/doc/feedbench COMPONENT loader)
install(FILES "${root}/README.md" "${root}/CHANGELOG.md" "${root}/LICENSE"
        DESTINATION share/doc/feedbench COMPONENT loader)

install(TARGETS feedbench-trainer DESTINATION bin COMPONENT trainer)
install(TARGETS loopback-only DESTINATION lib/feedbench COMPONENT trainer)
# Libraries outside the system's folders, such as a wheel's libtorch, are found where they were.
set_target_properties(feedbench feedbench-server feedbench-trainer
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(TARGET torch-module)
  install(TARGETS torch-module DESTINATION lib/feedbench COMPONENT trainer)
  install(FILES "${CMAKE_BINARY_DIR}/lib/feedbench/torch-environment" DESTINATION lib/feedbench
          COMPONENT trainer)
  set_target_properties(torch-module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# What it takes to compile that module for the user's own PyTorch.
set(source share/feedbench/module-source)
install(FILES "${root}/trainer_client/python/torch_module.py" DESTINATION share/feedbench
        COMPONENT trainer)
install(FILES "${root}/trainer_client/module.cc" "${root}/trainer_client/module.h"
        DESTINATION ${source}/trainer_client COMPONENT trainer)
install(DIRECTORY "${root}/trainer_client/feed" "${root}/trainer_client/learning"
        DESTINATION ${source}/trainer_client COMPONENT trainer
        REGEX "CMakeLists|feed_test|feed_benchmark" EXCLUDE)
foreach(name buffer_pool.cc buffer_pool.h clock.h normalization.h shared_library.h)
  install(FILES "${root}/common/${name}" DESTINATION ${source}/common COMPONENT trainer)
endforeach()
install(DIRECTORY "${GLOO_HEADERS}/gloo" DESTINATION ${source}/include COMPONENT trainer)

# portable_wheel.py has the programs load it first. Its own needs bring in the libraries that glibc
# merged into libc in 2.34.
add_library(old-glibc MODULE old_glibc.cc)
target_compile_options(old-glibc PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(old-glibc PRIVATE -fno-sanitize=all LINKER:--no-as-needed
  -l:libpthread.so.0 -l:libdl.so.2 -l:librt.so.1 -l:libresolv.so.2 LINKER:--as-needed)
install(TARGETS old-glibc DESTINATION lib/feedbench COMPONENT trainer)
