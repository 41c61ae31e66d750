;; An SDK component whose words in capitals are for tests to fill in.
;; What `describe` returns is at 0, and what `call` returns at 16: unless a body changes it, no parts.
(component
  (import "toolcell:tool/host@1.0.0" (instance $host
    (type $level' (enum "debug" "info" "warn" "error"))
    (export "level" (type $level (eq $level')))
    (export "log" (func (param "level" $level) (param "message" string)))
    (export "progress" (func (param "done" f64) (param "total" (option f64)) (param "message" (option string))))))
  (type $service (instance
    (type $failure' (record (field "message" string) (field "kind" (option string)) (field "retryable" bool)))
    (export "failure" (type $failure (eq $failure')))
    (export "request" (func (param "operation" string) (param "arguments" string) (result (result string (error $failure)))))))
  (import "toolcell:memory/host@1.0.0" (instance $memories (type $service)))
  (import "toolcell:sql/host@1.0.0" (instance $sql (type $service)))

  ;; 2 MiB. The second is zeros, but for its last page, which gets whatever the host hands over.
  (core module $heap
    (memory (export "memory") 32)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 0x1f0000)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $log (canon lower (func $host "log") (memory $memory)))
  (core func $progress (canon lower (func $host "progress") (memory $memory)))
  (core func $memories (canon lower (func $memories "request") (memory $memory) (realloc $realloc)))
  (core func $sql (canon lower (func $sql "request") (memory $memory) (realloc $realloc)))

  (core module $main
    (import "host" "memory" (memory 32))
    (import "host" "log" (func $log (param i32 i32 i32)))
    (import "host" "progress" (func $progress (param f64 i32 f64 i32 i32 i32)))
    (import "host" "memories" (func $memories (param i32 i32 i32 i32 i32)))
    (import "host" "sql" (func $sql (param i32 i32 i32 i32 i32)))
    (table $table 0 funcref)
    (data (i32.const 128) "TEXT")
    (data (i32.const 1024) "MANIFEST")
    (func $pair (param $at i32) (param $first i32) (param $second i32)
      (i32.store (local.get $at) (local.get $first))
      (i32.store offset=4 (local.get $at) (local.get $second)))
    (func $grow (param $mib i32) (drop (memory.grow (i32.shl (local.get $mib) (i32.const 4)))))
    (func $describe (export "describe") (result i32)
      (call $pair (i32.const 0) (i32.const 1024) (i32.const LENGTH))
      ON_DESCRIBE
      (i32.const 0))
    (func $call (export "call") (param i32 i32 i32 i32) (result i32)
      (local $n i32)
      ON_CALL
      (i32.const 16)))
  (core instance $main (instantiate $main (with "host" (instance
    (export "memory" (memory $memory)) (export "log" (func $log)) (export "progress" (func $progress))
    (export "memories" (func $memories)) (export "sql" (func $sql))))))

  (type $binary' (record (field "mime-type" string) (field "data" (list u8))))
  (type $contents' (variant (case "text" string) (case "bytes" (list u8))))
  (type $failure' (record (field "message" string) (field "kind" (option string)) (field "retryable" bool)))
  (export $binary "binary" (type $binary'))
  (export $contents "contents" (type $contents'))
  (export $failure "failure" (type $failure'))
  (type $embedded' (record (field "uri" string) (field "mime-type" (option string)) (field "contents" $contents)))
  (export $embedded "embedded" (type $embedded'))
  (type $part' (variant (case "text" string) (case "json" string) (case "binary" $binary) (case "embedded" $embedded)))
  (export $part "part" (type $part'))
  (func $describe (result string) (canon lift (core func $main "describe") (memory $memory)))
  (func $call (param "name" string) (param "arguments" string) (result (result (list $part) (error $failure)))
    (canon lift (core func $main "call") (memory $memory) (realloc $realloc)))
  (instance $tools (export "describe" (func $describe)) (export "call" (func $call)))
  (export "toolcell:tool/tools@1.0.0" (instance $tools)))
