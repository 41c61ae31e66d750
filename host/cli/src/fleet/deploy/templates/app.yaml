command: [sh, start]
env:@LIST@
@each   - {name: "@VARIABLE@", valueFrom: "@RESOURCE@"}
