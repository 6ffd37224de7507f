simulation = executable(
  'simulation',
  'administering.cc',
  'auditing.cc',
  'consuming.cc',
  'disrupting.cc',
  'ledger.cc',
  'listening.cc',
  'main.cc',
  'ordering.cc',
  'polling.cc',
  'publishing.cc',
  'script.cc',
  'simulation.cc',
  'topic_model.cc',
  include_directories: include_directories('..'),
  dependencies: [innsq_internal_dep, innsq_testing_dep, flags_deps],
  override_options: unity,
)
test('simulation', simulation, timeout: 120)

# Seeds that take a rare path, which three seconds would not reach.
foreach name, seed : {
  'joiners-fill-the-share': '4689',
  'group-dropped-for-room': '2878',
  'joiner-passes-a-pause': '1000488',
  'retry-merged-after-a-rewind': '5005069',
  'eviction-before-a-load': '5017395',
  'second-copy-given-up': '5036999',
  'heir-stuck-on-a-retained-log': '6041746',
  'reused-ticket': '101534',
  'change-unsynced-at-a-kill': '7440',
  'compaction-unsynced-at-a-kill': '26393',
  'damage-poured-at-opening': '2000002',
  'pour-after-a-failed-read': '2048413',
  'pour-at-opening': '1016632',
  'retired-lane-at-a-crash': '24617',
}
  test('simulation-' + name, simulation, args: ['--seed', seed, '--operations', '1'], timeout: 120)
endforeach
