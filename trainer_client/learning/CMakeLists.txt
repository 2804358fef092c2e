file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(feedbench_learning ${sources})
target_link_libraries(feedbench_learning PRIVATE feedbench_feed libtorch ${CMAKE_DL_LIBS})
target_compile_definitions(feedbench_learning PRIVATE USE_DISTRIBUTED USE_C10D_GLOO)
# The work is all in libtorch's own libraries, so optimising its templates here gains nothing.
target_compile_options(feedbench_learning PRIVATE -O1)
compile_by_folder(feedbench_learning)
