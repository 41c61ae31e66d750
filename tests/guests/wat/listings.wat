;; A plain component that starts one listing of the root after another, and closes none.
(component
  (import "wasi:filesystem/types@0.2.0" (instance $types
    (export "descriptor" (type $descriptor (sub resource)))
    (export "directory-entry-stream" (type $listing (sub resource)))
    (type $code' (enum "access" "would-block" "already" "bad-descriptor" "busy" "deadlock" "quota" "exist" "file-too-large"
      "illegal-byte-sequence" "in-progress" "interrupted" "invalid" "io" "is-directory" "loop" "too-many-links"
      "message-size" "name-too-long" "no-device" "no-entry" "no-lock" "insufficient-memory" "insufficient-space"
      "not-directory" "not-empty" "not-recoverable" "unsupported" "no-tty" "no-such-device" "overflow" "not-permitted"
      "pipe" "read-only" "invalid-seek" "text-file-busy" "cross-device"))
    (export "error-code" (type $code (eq $code')))
    (export "[method]descriptor.read-directory"
      (func (param "self" (borrow $descriptor)) (result (result (own $listing) (error $code)))))))
  (alias export $types "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (export "descriptor" (type $folder (eq $descriptor)))
    (export "get-directories" (func (result (list (tuple (own $folder) string)))))))
  (core module $heap
    (memory (export "memory") 1)
    (global $next (mut i32) (i32.const 0))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.set $next (i32.add (global.get $next) (i32.const 1024)))
      (global.get $next)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (core func $roots (canon lower (func $preopens "get-directories") (memory $memory) (realloc (core func $heap "realloc"))))
  (core func $list (canon lower (func $types "[method]descriptor.read-directory") (memory $memory)))
  (core module $main
    (import "host" "memory" (memory 1))
    (import "host" "roots" (func $roots (param i32)))
    (import "host" "list" (func $list (param i32 i32)))
    (func (export "a")
      (call $roots (i32.const 0))
      (loop (call $list (i32.load (i32.load (i32.const 0))) (i32.const 16)) (br 0))))
  (core instance $main (instantiate $main (with "host" (instance
    (export "memory" (memory $memory)) (export "roots" (func $roots)) (export "list" (func $list))))))
  (func (export "a") (canon lift (core func $main "a"))))
