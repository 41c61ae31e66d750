bundle:
  name: "@NAME@"
# The bundle may lie in a folder that git ignores.
sync:
  include: ["*"]
resources:
  apps:
    app:
      name: "@NAME@"
      source_code_path: .
      resources:@LIST@
@each         - {name: "@RESOURCE@", secret: {scope: "@NAME@", key: "@VARIABLE@", permission: READ}}
