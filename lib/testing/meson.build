innsq_testing_lib = library(
  'innsq-testing',
  files(
    'chaos.cc',
    'fake_broker.cc',
    'fake_disk.cc',
    'history.cc',
    'loop_finder.cc',
    'recorder.cc',
    'runner.cc',
    'simulated_file_system.cc',
    'simulated_storage.cc',
    'trace.cc',
  ),
  dependencies: innsq_internal_dep,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
  override_options: unity,
)
innsq_testing_dep = declare_dependency(link_with: innsq_testing_lib, dependencies: innsq_dep)
meson.override_dependency('innsq-testing', innsq_testing_dep)
