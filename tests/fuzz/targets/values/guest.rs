//! A component with a function for each of many types, which returns what it is given.

use std::sync::{LazyLock, Mutex};

use toolcell_core::schema::Schema;
use wasmtime::component::{Component, Func, Linker, Type, Val};
use wasmtime::{Config, Engine, Store};

use crate::schema::{Direction, Schemas};

const NAMED: [(&str, &str); 6] = [
    ("color", r#"(enum "red" "green")"#),
    ("access", r#"(flags "read" "write" "run")"#),
    ("point", r#"(record (field "x" s32) (field "y" f32) (field "label" (option string)))"#),
    ("shape", r#"(variant (case "none") (case "dot" $point) (case "maybe" (option u8)) (case "ok" (result)))"#),
    ("tagged", r#"(record (field "tag" $color) (field "val" (list $shape)) (field "ok" $access))"#),
    ("sparse", r#"(record (field "key" (option char)) (field "value" (option (tuple bool f64))))"#),
];
const TYPES: &str = "bool, s8, u8, s16, u16, s32, u32, s64, u64, f32, f64, char, string, \
    $color, $access, $point, $shape, $tagged, $sparse, (list u8), (list (list string)), (list f32 3), \
    (tuple u64 (option s64) char), (map string $point), (map u8 (option bool)), (option $sparse), \
    (option (option u16)), (result), (result $tagged (error string)), (result (option s8) (error (result u32)))";

/// Each function takes and returns a list, since all lists have one core signature.
const CORE: &str = r#"
    (core module $echo
      (memory (export "memory") 64)
      (global $free (mut i32) (i32.const 8))
      (func (export "realloc") (param i32 i32 i32 i32) (result i32)
        (global.get $free)
        (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
      (func (export "echo") (param i32 i32) (result i32)
        (global.set $free (i32.const 8))
        (i32.store (i32.const 0) (local.get 0))
        (i32.store (i32.const 4) (local.get 1))
        (i32.const 0)))
    (core instance $core (instantiate $echo))
    (alias core export $core "memory" (core memory $memory))
    (alias core export $core "realloc" (core func $realloc))
    (alias core export $core "echo" (core func $echo))"#;

pub struct Echo {
    pub name: &'static str,
    pub kind: Type,
    pub input: Schema,
    pub output: Schema,
    function: Func,
}

static STORE: LazyLock<Mutex<Store<()>>> = LazyLock::new(|| {
    let mut config = Config::new();
    config.wasm_component_model_map(true).wasm_component_model_fixed_length_lists(true);
    Store::new(&Engine::new(&config).unwrap(), ()).into()
});

pub static ECHOES: LazyLock<Vec<Echo>> = LazyLock::new(|| {
    let mut text = format!("(component {CORE}");
    for (name, kind) in NAMED {
        text += &format!("(type $own-{name} {kind}) (export ${name} \"{name}\" (type $own-{name}))");
    }
    for (number, kind) in TYPES.split(", ").enumerate() {
        text += &format!(
            "(func (export \"echo{number}\") (param \"x\" (list {kind})) (result (list {kind}))
               (canon lift (core func $echo) (memory $memory) (realloc $realloc)))"
        );
    }
    let store = &mut *STORE.lock().unwrap();
    let component = Component::new(store.engine(), wat::parse_str(text + ")").unwrap()).unwrap();
    let instance = Linker::new(store.engine()).instantiate(&mut *store, &component).unwrap();
    let echo = |(number, name)| {
        let function = instance.get_func(&mut *store, format!("echo{number}")).unwrap();
        let kind = function.ty(&*store).results().next().unwrap().unwrap_list().ty();
        let schema = |way| Schema::compile(&Schemas::default().of(&kind, way).ok().unwrap()).unwrap();
        Echo { name, input: schema(Direction::In), output: schema(Direction::Out), kind, function }
    };
    TYPES.split(", ").enumerate().map(echo).collect()
});

impl Echo {
    /// `value` as it comes out of the guest's memory.
    pub fn call(&self, value: Val) -> Val {
        let mut results = [Val::Bool(false)];
        self.function.call(&mut *STORE.lock().unwrap(), &[Val::List(vec![value])], &mut results).unwrap();
        let [Val::List(mut values)] = results else { unreachable!() };
        values.remove(0)
    }
}
