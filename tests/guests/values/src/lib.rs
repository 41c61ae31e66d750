//! Every function returns what it was given, so a test sees both directions of the JSON mapping.

#![cfg(target_family = "wasm")]

use exports::test::values::nested;

wit_bindgen::generate!({ path: "wit" });

struct Values;

macro_rules! echo {
    ($($name:ident: $kind:ty,)+) => {$(
        fn $name(value: $kind) -> $kind {
            value
        }
    )+};
}

impl Guest for Values {
    echo! {
        echo_bool: bool,
        echo_u8: u8,
        echo_u16: u16,
        echo_u32: u32,
        echo_u64: u64,
        echo_s8: i8,
        echo_s16: i16,
        echo_s32: i32,
        echo_s64: i64,
        echo_f32: f32,
        echo_f64: f64,
        echo_char: char,
        echo_string: String,
        echo_list: Vec<String>,
        echo_bytes: Vec<u8>,
        echo_tuple: (String, u32, bool),
        echo_option: Option<u32>,
        echo_nested_option: Option<Option<u32>>,
        echo_result: Result<u32, String>,
        echo_bare_result: Result<(), ()>,
        echo_ok_only: Result<u32, ()>,
        echo_err_only: Result<(), String>,
        echo_results: Vec<Result<u32, String>>,
        echo_record: Person,
        echo_variant: Shape,
        echo_enum: Colour,
        echo_flags: Access,
        a_function_whose_name_is_much_longer_than_the_sixty_four_characters_that_models_allow: String,
    }

    fn nothing() {}
}

impl nested::Guest for Values {
    type Counter = Counter;

    echo! { echo_person: Person, }

    fn echo_all(
        shape: Shape,
        colour: Colour,
        access: Access,
        note: Option<String>,
    ) -> (Shape, Colour, Access, Option<String>) {
        (shape, colour, access, note)
    }

    fn peek_counter(counter: nested::CounterBorrow<'_>) -> u32 {
        counter.get::<Counter>().0
    }
}

struct Counter(u32);

impl nested::GuestCounter for Counter {
    fn new(start: u32) -> Self {
        Self(start)
    }

    fn value(&self) -> u32 {
        self.0
    }
}

export!(Values);
