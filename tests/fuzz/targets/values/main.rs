//! WIT values: JSON to component values, through a real guest, and back.
#![no_main]

mod guest;
// The sandbox would bring all of WASI along, and these files need nothing of it.
#[path = "../../../../host/sandbox/src/plain/schema.rs"]
mod schema;
#[path = "../../../../host/sandbox/src/plain/values.rs"]
mod values;

use libfuzzer_sys::{Corpus, fuzz_target};
use serde_json::{Map, Value};
use toolcell_fuzz::{Dice, stays_linear};
use wasmtime::component::{Type, Val};

use guest::{ECHOES, Echo};

fuzz_target!(|input: &[u8]| -> Corpus { toolcell_fuzz::dispatch(input, &[(b'j', from_caller), (b'w', from_guest)]) });

fn read(echo: &Echo, value: &Value) -> Result<Val, String> {
    let arguments = Map::from_iter([("x".into(), value.clone())]);
    let values = values::fields([("x", echo.kind.clone())], &arguments);
    values.map(|mut values| values.remove(0)).map_err(|wrong| wrong.to_string())
}

/// JSON, which is tried as each of the types.
fn from_caller(input: &[u8]) {
    let Ok(given) = serde_json::from_slice::<Value>(input) else { return };
    for echo in &*ECHOES {
        match read(echo, &given) {
            // What we accept, the guest takes.
            Ok(value) => round_trip(echo, echo.call(value)),
            Err(refusal) => {
                assert!(refusal.len() < 16 << 10);
                // Schemas leave out the bounds of the widest numbers.
                let is_too_wide =
                    refusal.contains("range of f32") || refusal.ends_with("807") || refusal.ends_with("615");
                assert!(
                    is_too_wide || echo.input.check(&given).is_err(),
                    "fits the schema of {}: {refusal}",
                    echo.name
                );
            }
        }
    }
    stays_linear(input, |input| {
        let given = serde_json::from_slice(input).ok()?;
        Some(ECHOES.iter().flat_map(|echo| read(echo, &given)).map(values::to_json).count())
    });
}

/// Bytes that are made into a value of one of the types.
fn from_guest(input: &[u8]) {
    let Some((first, mut rest)) = input.split_first() else { return };
    let echo = &ECHOES[usize::from(*first) % ECHOES.len()];
    round_trip(echo, make(&echo.kind, &mut rest));
    // Few bit patterns are hard to print, and none of them shows in the coverage.
    let mut dice = Dice::of(input);
    let single = ECHOES.iter().find(|echo| echo.kind == Type::Float32).unwrap();
    for value in (0..16).map(|_| Val::Float32(f32::from_bits(dice.below(usize::MAX) as u32))) {
        assert_eq!(read(single, &values::to_json(value.clone())), Ok(value));
    }
}

/// A result fits its schema, and can be passed back as an argument.
fn round_trip(echo: &Echo, value: Val) {
    let json: Value = values::to_json(value.clone()).to_string().parse().unwrap();
    assert_eq!(echo.output.check(&json), Ok(()), "{json} as {}", echo.name);
    let back = read(echo, &json).unwrap();
    // `some(none)` and `none` are both `null`.
    assert!(back == value || echo.name.contains("(option (option"), "{value:?} came back as {back:?}");
    assert_eq!(values::to_json(back), json);
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    [(); N].map(|()| bytes.split_off_first().copied().unwrap_or(0))
}

fn make(kind: &Type, bytes: &mut &[u8]) -> Val {
    let choice = usize::from(take::<1>(bytes)[0]);
    let mut inner = |kind: Option<Type>| kind.map(|kind| Box::new(make(&kind, bytes)));
    match kind {
        Type::Option(option) => Val::Option(inner((choice % 4 > 0).then(|| option.ty()))),
        Type::Result(result) if choice % 2 == 0 => Val::Result(Ok(inner(result.ok()))),
        Type::Result(result) => Val::Result(Err(inner(result.err()))),
        Type::Variant(variant) => {
            let case = variant.cases().nth(choice % variant.cases().len()).unwrap();
            Val::Variant(case.name.into(), inner(case.ty))
        }
        Type::Enum(cases) => Val::Enum(cases.names().nth(choice % cases.names().len()).unwrap().into()),
        Type::Flags(flags) => Val::Flags(
            flags.names().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1).map(|(_, name)| name.into()).collect(),
        ),
        Type::List(list) => Val::List((0..choice % 4).map(|_| make(&list.ty(), bytes)).collect()),
        Type::FixedLengthList(list) => Val::FixedLengthList((0..list.len()).map(|_| make(&list.ty(), bytes)).collect()),
        Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|kind| make(&kind, bytes)).collect()),
        Type::Map(map) => {
            Val::Map((0..choice % 4).map(|_| (make(&map.key(), bytes), make(&map.value(), bytes))).collect())
        }
        Type::Record(record) => Val::Record(record.fields().map(|it| (it.name.into(), make(&it.ty, bytes))).collect()),
        Type::String => Val::String(String::from_utf8_lossy(&take::<8>(bytes)[..choice % 9]).into()),
        Type::Char => Val::Char(char::from_u32(u32::from_le_bytes(take(bytes)) % 0x11_0000).unwrap_or_default()),
        Type::Bool => Val::Bool(choice % 2 == 1),
        Type::S8 => Val::S8(choice as i8),
        Type::U8 => Val::U8(choice as u8),
        Type::S16 => Val::S16(i16::from_le_bytes(take(bytes))),
        Type::U16 => Val::U16(u16::from_le_bytes(take(bytes))),
        Type::S32 => Val::S32(i32::from_le_bytes(take(bytes))),
        Type::U32 => Val::U32(u32::from_le_bytes(take(bytes))),
        Type::S64 => Val::S64(i64::from_le_bytes(take(bytes))),
        Type::U64 => Val::U64(u64::from_le_bytes(take(bytes))),
        Type::Float32 => Val::Float32(f32::from_le_bytes(take(bytes))),
        Type::Float64 => Val::Float64(f64::from_le_bytes(take(bytes))),
        _ => unreachable!("JSON cannot carry {kind:?}"),
    }
}
