;; A preview 1 command. The first letter of argv[0], which is the tool's name, says what it does.
(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $args_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  ;; 0: argc, 4: bytes in argv, 8: an iovec, 16: a result, 1024: argv, 0x10000: a buffer, 0x20000: the words
  (memory (export "memory") 20)
  (data (i32.const 32) "\89PNG\ff")

  (func $put (param $fd i32) (param $at i32) (param $length i32)
    (loop $rest
      (if (local.get $length) (then
        (i32.store (i32.const 8) (local.get $at))
        (i32.store (i32.const 12) (local.get $length))
        (if (call $write (local.get $fd) (i32.const 8) (i32.const 1) (i32.const 16)) (then unreachable))
        (local.set $at (i32.add (local.get $at) (i32.load (i32.const 16))))
        (local.set $length (i32.sub (local.get $length) (i32.load (i32.const 16))))
        (br $rest)))))

  (func $copy (param $from i32) (param $to i32)
    (loop $more
      (i64.store (i32.const 8) (i64.const 0x00010000_00010000))
      (if (call $read (local.get $from) (i32.const 8) (i32.const 1) (i32.const 16)) (then unreachable))
      (if (i32.load (i32.const 16)) (then
        (call $put (local.get $to) (i32.const 0x10000) (i32.load (i32.const 16)))
        (br $more)))))

  ;; Opens the path in the last word, which is argv[1], or exits with 1.
  (func $file (param $how i32) (param $rights i64) (result i32)
    (local $path i32)
    (local.set $path (i32.load (i32.const 1028)))
    (if (call $open (i32.const 3) (i32.const 1) (local.get $path)
          (i32.sub (i32.add (i32.const 0x1ffff) (i32.load (i32.const 4))) (local.get $path))
          (local.get $how) (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 16))
      (then (call $exit (i32.const 1))))
    (i32.load (i32.const 16)))

  (func $is (param $letter i32) (result i32)
    (i32.eq (i32.load8_u (i32.const 0x20000)) (local.get $letter)))

  (func (export "_start")
    (drop (call $args_sizes (i32.const 0) (i32.const 4)))
    (drop (call $args (i32.const 1024) (i32.const 0x20000)))
    ;; argv: each word and a NUL
    (if (call $is (i32.const 97)) (then (call $put (i32.const 1) (i32.const 0x20000) (i32.load (i32.const 4)))))
    ;; bytes that are not UTF-8
    (if (call $is (i32.const 98)) (then (call $put (i32.const 1) (i32.const 32) (i32.const 5))))
    ;; cat: stdin to stdout
    (if (call $is (i32.const 99)) (then (call $copy (i32.const 0) (i32.const 1))))
    ;; fail: stdin to stderr, then exit with argc
    (if (call $is (i32.const 102)) (then (call $copy (i32.const 0) (i32.const 2)) (call $exit (i32.load (i32.const 0)))))
    ;; hog: as Go does, take all of memory for the heap, and 100 pages more; then cat
    (if (call $is (i32.const 104)) (then
      (drop (memory.grow (i32.const 100)))
      (memory.fill (i32.const 0x100000) (i32.const 255)
        (i32.sub (i32.shl (memory.size) (i32.const 16)) (i32.const 0x100000)))
      (call $copy (i32.const 0) (i32.const 1))))
    ;; read a file
    (if (call $is (i32.const 114)) (then (call $copy (call $file (i32.const 0) (i64.const 2)) (i32.const 1))))
    ;; spin
    (if (call $is (i32.const 115)) (then (loop $ever (br $ever))))
    ;; undone: write stdin to a file, then fail
    (if (call $is (i32.const 117))
      (then (call $copy (i32.const 0) (call $file (i32.const 9) (i64.const 64))) (call $exit (i32.const 1))))
    ;; write stdin to a file, then exit with 0
    (if (call $is (i32.const 119))
      (then (call $copy (i32.const 0) (call $file (i32.const 9) (i64.const 64))) (call $exit (i32.const 0))))
    ;; yes: print without end
    (if (call $is (i32.const 121))
      (then (loop $ever (call $put (i32.const 1) (i32.const 0x10000) (i32.const 4096)) (br $ever))))))
