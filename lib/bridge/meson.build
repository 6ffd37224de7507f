# Not found unless the bridge is built. A project that has innsq as a subproject must ask for it.
innsq_bridge_dep = dependency('', required: false)

bridge_option = get_option('bridge').disable_auto_if(meson.is_subproject())
# Meson's other method stops a cross build when it finds the build machine's headers.
openssl_dep = dependency(
  'openssl',
  method: 'pkg-config',
  version: '>=1.1.1',
  required: bridge_option,
  include_type: 'system',
)
bridge_httplib_dep = dependency('cpp-httplib', required: bridge_option, include_type: 'system')
# Debian's package has no pkg-config file.
has_asio = cpp.has_header('asio/version.hpp', required: bridge_option)
if not (has_asio and openssl_dep.found() and bridge_httplib_dep.found())
  subdir_done()
endif

innsq_bridge_lib = library(
  'innsq-bridge',
  sources['bridge'],
  include_directories: private_includes,
  dependencies: [innsq_dep, absl_private_deps, json_dep, openssl_dep, bridge_httplib_dep],
  version: meson.project_version(),
  soversion: soversion,
  install: true,
  override_options: unity,
)
innsq_bridge_dep = declare_dependency(link_with: innsq_bridge_lib, dependencies: innsq_dep)
meson.override_dependency('innsq-bridge', innsq_bridge_dep)
