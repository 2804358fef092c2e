# The shipped scenarios are compiled in, so that the program finds them wherever it is.
file(GLOB scenario_files CONFIGURE_DEPENDS scenarios/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scenario_files})
set(shipped "")
foreach(path ${scenario_files})
  get_filename_component(name "${path}" NAME_WE)
  file(READ "${path}" text)
  string(APPEND shipped "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/generated/bench/shipped_scenarios.inc"
     CONTENT "@shipped@" @ONLY)

# And so is the page's style sheet.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.css)
file(READ report/page.css style)
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/generated/bench/page_style.inc"
     CONTENT "R\"css(@style@)css\"\n" @ONLY)

add_library(feedbench_bench
  analysis/bottleneck.cc
  analysis/delivery.cc
  analysis/diff.cc
  analysis/energy.cc
  analysis/figures.cc
  analysis/hosts.cc
  analysis/input_warnings.cc
  analysis/interval.cc
  analysis/knee.cc
  analysis/limiting_setting.cc
  analysis/network.cc
  analysis/peers.cc
  analysis/ranks.cc
  analysis/reading.cc
  analysis/requirement.cc
  analysis/saturation.cc
  analysis/stages_alone.cc
  analysis/stress.cc
  analysis/summary.cc
  analysis/training.cc
  analysis/transport.cc
  analysis/verdict.cc
  analysis/warnings.cc
  certificates.cc
  commands.cc
  decision_commands.cc
  doctor/command.cc
  doctor/findings.cc
  doctor/host_facts.cc
  dump.cc
  experiment/child.cc
  experiment/comparison.cc
  experiment/crowd.cc
  experiment/expected_time.cc
  experiment/experiment.cc
  experiment/held_out.cc
  experiment/offers.cc
  experiment/read_load.cc
  experiment/servers.cc
  experiment/storage.cc
  experiment/stress.cc
  experiment/testbed.cc
  experiment/trainer_program.cc
  experiment/trainers.cc
  experiment/trials.cc
  generate/draft.cc
  generate/generate.cc
  generate/layouts.cc
  generate/learnable_image.cc
  generate/sample_maker.cc
  generate/synthetic_photo.cc
  gpu_check/checks.cc
  gpu_check/command.cc
  inspect.cc
  job/job.cc
  job/job_link.cc
  job/launcher.cc
  job/placement.cc
  job/seat.cc
  measure.cc
  non_finite.cc
  npy_file.cc
  outputs.cc
  peers/command.cc
  peers/peer.cc
  peers/preparation.cc
  peers/python.cc
  peers/samples.cc
  plan/advice.cc
  plan/calibration.cc
  plan/forecast.cc
  plan/limits.cc
  plan/plan.cc
  plan/plan_verdict.cc
  plan/sizing.cc
  plan/store_capacity.cc
  plan/tuning.cc
  report/data_text.cc
  report/decision_text.cc
  report/export.cc
  report/grid_charts.cc
  report/html.cc
  report/json.cc
  report/layout.cc
  report/line_chart.cc
  report/loading_charts.cc
  report/network_text.cc
  report/page.cc
  report/peer_charts.cc
  report/peer_text.cc
  report/tables.cc
  report/text.cc
  report/trace.cc
  report/training_text.cc
  report/transport_text.cc
  report/validation_text.cc
  result_file.cc
  scenario.cc
  scenario_file.cc
  scenario_training.cc
  schema.cc
  study/grid.cc
  study/runner.cc
  study/tune.cc
  study/validate.cc
  sweep.cc
  validate/draw.cc
  validate/draw_checker.cc
  validate/fault_campaign.cc
  validate/fault_schedule.cc
  validate/generated_sets.cc
  validate/hand_set.cc
  validate/judge.cc
  validate/loopback_store.cc
  validate/s3_replies.cc)
target_link_libraries(feedbench_bench PUBLIC feedbench_source PRIVATE OpenSSL::Crypto PNG::PNG
  yaml-cpp ZLIB::ZLIB ${CMAKE_DL_LIBS})
compile_by_folder(feedbench_bench COLD analysis bench doctor gpu_check job peers plan report study)

# It is preloaded into a Python, which has no sanitizer and may have its own C++ library.
add_library(loopback-only MODULE peers/loopback_only.cc)
target_compile_options(loopback-only PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(loopback-only PRIVATE -fno-sanitize=all LINKER:--as-needed)
set_target_properties(loopback-only PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib/feedbench")

add_executable(feedbench main.cc)
target_link_libraries(feedbench PRIVATE feedbench_bench)
include(../cmake/Python.cmake)
add_dependencies(feedbench feedbench-server feedbench-trainer feedbench_python loopback-only)

if(NOT TARGET libtorch)
  return()
endif()

add_executable(feedbench-micro
  micro/feed.cc
  micro/image.cc
  micro/link.cc
  micro/main.cc
  micro/pipeline.cc
  micro/tls.cc
  micro/transport.cc)
target_link_libraries(feedbench-micro PRIVATE
  benchmark::benchmark feedbench_bench feedbench_feed feedbench_server gRPC::grpc++ JPEG::JPEG
  OpenSSL::SSL)
compile_by_folder(feedbench-micro)

add_library(call_counter MODULE micro/call_counter.cc)
target_link_libraries(call_counter PRIVATE absl::synchronization ${CMAKE_DL_LIBS})
set_target_properties(call_counter PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
add_dependencies(feedbench-micro call_counter)

add_library(lock_timer MODULE micro/lock_timer.cc)
target_link_libraries(lock_timer PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(lock_timer PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
add_dependencies(feedbench-micro lock_timer)
