;; A plain component that exports the functions of `wasi:config` as its own. Tests replace INTERFACE.
(component
  (import "INTERFACE" (instance $config
    (type $variant (variant (case "upstream" string) (case "io" string)))
    (export "error" (type $error (eq $variant)))
    (export "get" (func (param "key" string) (result (result (option string) (error $error)))))
    (export "get-all" (func (result (result (list (tuple string string)) (error $error)))))))
  (alias export $config "error" (type $error))
  (core module $heap
    (memory (export "memory") 1)
    (global $next (mut i32) (i32.const 64))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $next)
      (global.set $next (i32.add (global.get $next) (i32.const 1024)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $get (canon lower (func $config "get") (memory $memory) (realloc $realloc)))
  (core func $all (canon lower (func $config "get-all") (memory $memory) (realloc $realloc)))
  (core module $main
    (import "host" "get" (func $get (param i32 i32 i32)))
    (import "host" "all" (func $all (param i32)))
    (func (export "get") (param i32 i32) (result i32) (call $get (local.get 0) (local.get 1) (i32.const 0)) (i32.const 0))
    (func (export "all") (result i32) (call $all (i32.const 0)) (i32.const 0)))
  (core instance $main (instantiate $main (with "host" (instance (export "get" (func $get)) (export "all" (func $all))))))
  (func (export "get") (param "key" string) (result (result (option string) (error $error)))
    (canon lift (core func $main "get") (memory $memory) (realloc $realloc)))
  (func (export "get-all") (result (result (list (tuple string string)) (error $error)))
    (canon lift (core func $main "all") (memory $memory) (realloc $realloc))))
