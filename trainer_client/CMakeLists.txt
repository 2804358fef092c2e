add_subdirectory(feed)

add_library(feedbench_source
  source/grpc_client.cc
  source/remote_source.cc
  source/tcp_connection.cc
  source/trial_source.cc)
target_link_libraries(feedbench_source PUBLIC feedbench_pipeline PRIVATE feedbench_service)

add_library(feedbench_trainer
  auditor.cc
  feed_stage.cc
  recorder.cc
  stall_ledger.cc
  trainer.cc
  warm_up.cc)
target_link_libraries(feedbench_trainer PUBLIC feedbench_source feedbench_feed)

add_executable(feedbench-trainer main.cc)
target_link_libraries(feedbench-trainer PRIVATE feedbench_trainer)
