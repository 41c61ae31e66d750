/* Code and data that serving a call does not need, kept apart from the rest. Linux maps a file in
   pieces of up to 2 MiB, so whatever lies next to code that runs is resident too. */
SECTIONS {
  .rodata.cold : { *(.rodata.*toolcell_gate7builtin*) }
} INSERT BEFORE .eh_frame_hdr;

SECTIONS {
  .text.hot : { INCLUDE hot.ld }
  /* The part of the parser that every start uses, and the generic code that crates share. */
  .text.warm : {
    *(.text.*6Parser12is_component* .text.*6Parser12is_core_wasm*)
    *(.text.*grow_one* .text.*finish_grow* .text.*reserve_rehash* .text.*do_reserve_and_handle* .text.*drop_slow*)
  }
  .text.cold : {
    /* Compiling */
    *libcranelift_codegen-*:*(.text .text.*)
    *libcranelift_assembler*:*(.text .text.*)
    *libcranelift_frontend-*:*(.text .text.*)
    *libregalloc2-*:*(.text .text.*)
    *libwasmtime_internal_cranelift-*:*(.text .text.*)
    *libwasmparser-*:*(.text .text.*)
    *libwasmprinter-*:*(.text .text.*)
    *libwasm_encoder-*:*(.text .text.*)
    *libwit_*:*(.text .text.*)
    *libcpp_demangle-*:*(.text .text.*)
    *libgimli-*:*(.text .text.*)
    *libwasm_metadata-*:*(.text .text.*)
    /* Line editing */
    *(.text.*rustyline*)
    /* The network and the agent */
    *libh2-*:*(.text .text.*)
    *libhyper*:*(.text .text.*)
    *libreqwest-*:*(.text .text.*)
    *libring-*:*(.text .text.*)
    *librustls*:*(.text .text.*)
    *libwebpki-*:*(.text .text.*)
    *libtoolcell_agent-*:*(.text .text.*)
    *libtoolcell_models-*:*(.text .text.*)
    /* Databases */
    *libpostgres_protocol-*:*(.text .text.*)
    *libtoolcell_data-*:*(.text .text.*)
    /* Memories and the local embedding model */
    *libtoolcell_memory-*:*(.text .text.*)
    *libcandle_*:*(.text .text.*)
    *libgemm*:*(.text .text.*)
    *libpulp-*:*(.text .text.*)
    *librust_stemmers-*:*(.text .text.*)
    *libsafetensors-*:*(.text .text.*)
    *libtokenizers-*:*(.text .text.*)
    /* Registries and signatures */
    *libaws_lc*:*(.text .text.*)
    *libcurve25519_dalek-*:*(.text .text.*)
    *libsigstore*:*(.text .text.*)
    *libtoolcell_registry-*:*(.text .text.*)
    *libx509*:*(.text .text.*)
    /* Serving over HTTP, and clients of other servers */
    *liba2a*:*(.text .text.*)
    *libaxum*:*(.text .text.*)
    *libjsonwebtoken-*:*(.text .text.*)
    *libopentelemetry*:*(.text .text.*)
    *libprometheus_client-*:*(.text .text.*)
    *libutoipa*:*(.text .text.*)
    *libtokio_postgres-*:*(.text .text.*)
    *libtoolcell_eval-*:*(.text .text.*)
    *libtoolcell_remote-*:*(.text .text.*)
    *(.text.*4axum* .text.*6utoipa* .text.*5hyper* .text.*opentelemetry* .text.*tokio_postgres*)
    *(.text.*toolcell_server4http* .text.*toolcell_server3a2a* .text.*toolcell_server6openai*)
    *(.text.*toolcell_store8postgres* .text.*toolcell_agent* .text.*toolcell_memory* .text.*toolcell_registry*)
    /* Editing configs, and times */
    *libjiff-*:*(.text .text.*)
    *libtoml_edit-*:*(.text .text.*)
    /* Schemas and globs, which only some tools have */
    *libaho_corasick-*:*(.text .text.*)
    *libfancy_regex-*:*(.text .text.*)
    *libjsonschema*:*(.text .text.*)
    *(.text.*jsonschema*)
    *libreferencing-*:*(.text .text.*)
    *libregex*:*(.text .text.*)
  }
} INSERT AFTER .plt;
