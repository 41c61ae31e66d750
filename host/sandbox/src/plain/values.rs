//! JSON to WIT values and back.

use std::fmt;

use serde_json::{Map, Value, json};
use toolcell_core::text::{clip, nearest};
use wasmtime::component::{Type, Val};

/// What is wrong with an argument, and the path to it, innermost step first.
pub struct Wrong {
    path: Vec<String>,
    problem: String,
}

impl Wrong {
    fn new(problem: impl Into<String>) -> Self {
        Self { path: vec![], problem: problem.into() }
    }

    fn within(mut self, step: impl ToString) -> Self {
        self.path.push(step.to_string());
        self
    }
}

impl fmt::Display for Wrong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.path.iter().rev().map(|step| clip(step, 100)).collect();
        write!(f, "`{}` {}", path.join("."), clip(&self.problem, 500))
    }
}

fn must_be(what: impl fmt::Display) -> Wrong {
    Wrong::new(format!("must be {what}"))
}

/// The values of named fields, in their declared order. An `option` may be left out.
pub fn fields<'a>(
    declared: impl IntoIterator<Item = (&'a str, Type)>,
    given: &Map<String, Value>,
) -> Result<Vec<Val>, Wrong> {
    let declared: Vec<_> = declared.into_iter().collect();
    if declared.iter().filter(|(name, _)| given.contains_key(*name)).count() < given.len() {
        let names = || declared.iter().map(|(name, _)| *name);
        let odd = given.keys().find(|key| !names().any(|name| name == *key)).map_or("", String::as_str);
        let guess = nearest(odd, names()).map_or_else(String::new, |name| format!("; did you mean `{name}`?"));
        return Err(Wrong::new(format!("is not a known field{guess}")).within(odd));
    }
    let field = |(name, kind): &(&str, Type)| match (given.get(*name), kind) {
        (Some(value), _) => from_json(kind, value).map_err(|wrong| wrong.within(name)),
        (None, Type::Option(_)) => Ok(Val::Option(None)),
        (None, _) => Err(Wrong::new("is required").within(name)),
    };
    declared.iter().map(field).collect()
}

fn from_json(kind: &Type, value: &Value) -> Result<Val, Wrong> {
    let object = || value.as_object().ok_or_else(|| must_be("an object"));
    Ok(match kind {
        Type::Bool => Val::Bool(value.as_bool().ok_or_else(|| must_be("true or false"))?),
        Type::S8 => Val::S8(integer(value, i8::MIN, i8::MAX)?),
        Type::U8 => Val::U8(integer(value, u8::MIN, u8::MAX)?),
        Type::S16 => Val::S16(integer(value, i16::MIN, i16::MAX)?),
        Type::U16 => Val::U16(integer(value, u16::MIN, u16::MAX)?),
        Type::S32 => Val::S32(integer(value, i32::MIN, i32::MAX)?),
        Type::U32 => Val::U32(integer(value, u32::MIN, u32::MAX)?),
        Type::S64 => Val::S64(integer(value, i64::MIN, i64::MAX)?),
        Type::U64 => Val::U64(integer(value, u64::MIN, u64::MAX)?),
        Type::Float32 => match float(value)? {
            wide if wide.is_finite() && (wide as f32).is_infinite() => return Err(must_be("within the range of f32")),
            // By way of its digits, since rounding twice can end at the neighbour of the number that was written.
            wide => Val::Float32(format!("{wide:e}").parse().unwrap_or(wide as f32)),
        },
        Type::Float64 => Val::Float64(float(value)?),
        Type::Char => {
            Val::Char(value.as_str().and_then(|text| text.parse().ok()).ok_or_else(|| must_be("one character"))?)
        }
        Type::String => Val::String(value.as_str().ok_or_else(|| must_be("a string"))?.into()),
        Type::List(list) => Val::List(items(value, None, std::iter::repeat(list.ty()))?),
        Type::FixedLengthList(list) => {
            Val::FixedLengthList(items(value, Some(list.len() as usize), std::iter::repeat(list.ty()))?)
        }
        Type::Tuple(tuple) => Val::Tuple(items(value, Some(tuple.types().len()), tuple.types())?),
        Type::Map(map) => {
            let entry = |entry: &Value| {
                let entry = entry.as_object().ok_or_else(|| must_be("an object with `key` and `value`"))?;
                let pair = fields([("key", map.key()), ("value", map.value())], entry)?.try_into();
                pair.map(|[key, value]: [Val; 2]| (key, value)).map_err(|_| must_be("a pair"))
            };
            let entries = array(value)?.iter().enumerate();
            Val::Map(entries.map(|(n, item)| entry(item).map_err(|wrong| wrong.within(n))).collect::<Result<_, _>>()?)
        }
        Type::Record(record) => {
            let values = fields(record.fields().map(|field| (field.name, field.ty)), object()?)?;
            Val::Record(record.fields().map(|field| field.name.into()).zip(values).collect())
        }
        Type::Variant(variant) => {
            let tag = one_of(&value["tag"], || variant.cases().map(|case| case.name)).map_err(|w| w.within("tag"))?;
            let payload = variant.cases().find(|case| case.name == tag).and_then(|case| case.ty);
            let declared = [("tag", Type::String)].into_iter().chain(payload.map(|kind| ("val", kind)));
            Val::Variant(tag, fields(declared, object()?)?.into_iter().nth(1).map(Box::new))
        }
        Type::Enum(cases) => Val::Enum(one_of(value, || cases.names())?),
        Type::Flags(flags) => Val::Flags(match value {
            // Wassette's schema asks for this form, though it returns the other.
            Value::Object(switches) => {
                let values = fields(switches.keys().map(|name| (name.as_str(), Type::Bool)), switches)?;
                let set = switches.keys().zip(values).filter(|(_, value)| *value == Val::Bool(true));
                set.map(|(name, _)| one_of(&name.as_str().into(), || flags.names())).collect::<Result<_, _>>()?
            }
            _ => array(value)?.iter().map(|name| one_of(name, || flags.names())).collect::<Result<_, _>>()?,
        }),
        Type::Option(_) if value.is_null() => Val::Option(None),
        Type::Option(option) => Val::Option(Some(from_json(&option.ty(), value)?.into())),
        Type::Result(result) => {
            let side = |name: &str, kind: Option<Type>| match (kind, &value[name]) {
                (Some(kind), inner) => {
                    from_json(&kind, inner).map(|inner| Some(inner.into())).map_err(|w| w.within(name))
                }
                (None, Value::Null) => Ok(None),
                (None, _) => Err(must_be("null").within(name)),
            };
            match object()?.keys().map(String::as_str).collect::<Vec<_>>()[..] {
                ["ok"] => Val::Result(Ok(side("ok", result.ok())?)),
                ["err"] => Val::Result(Err(side("err", result.err())?)),
                _ => return Err(must_be("an object with either `ok` or `err`")),
            }
        }
        Type::Own(_) | Type::Borrow(_) | Type::Future(_) | Type::Stream(_) | Type::ErrorContext => {
            return Err(Wrong::new("cannot be given as JSON"));
        }
    })
}

fn integer<T: TryFrom<i128> + fmt::Display>(value: &Value, minimum: T, maximum: T) -> Result<T, Wrong> {
    // `5.0` is an integer to JSON Schema. Beyond 2^53 a double may already have been rounded.
    let whole = || value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53)).map(|n| n as i128);
    let number = value.as_number().and_then(serde_json::Number::as_i128).or_else(whole);
    number.and_then(|n| n.try_into().ok()).ok_or_else(|| must_be(format!("an integer from {minimum} to {maximum}")))
}

fn float(value: &Value) -> Result<f64, Wrong> {
    let special = || value.as_str().filter(|text| ["NaN", "inf", "-inf"].contains(text))?.parse().ok();
    value.as_f64().or_else(special).ok_or_else(|| must_be("a number"))
}

fn array(value: &Value) -> Result<&Vec<Value>, Wrong> {
    value.as_array().ok_or_else(|| must_be("an array"))
}

fn items(value: &Value, length: Option<usize>, kinds: impl Iterator<Item = Type>) -> Result<Vec<Val>, Wrong> {
    let items = array(value)?;
    if let Some(length) = length.filter(|length| *length != items.len()) {
        return Err(must_be(format!("an array of {length} items")));
    }
    let item = |(n, (item, kind)): (usize, (&Value, Type))| from_json(&kind, item).map_err(|wrong| wrong.within(n));
    items.iter().zip(kinds).enumerate().map(item).collect()
}

fn one_of<'a, I: Iterator<Item = &'a str>>(value: &Value, names: impl Fn() -> I) -> Result<String, Wrong> {
    let name = names().find(|name| value == name).map(Into::into);
    name.ok_or_else(|| must_be(format!("one of {}", names().take(50).collect::<Vec<_>>().join(", "))))
}

pub fn to_json(value: Val) -> Value {
    let inner = |value: Option<Box<Val>>| value.map_or(Value::Null, |value| to_json(*value));
    let object = |fields: Vec<(&str, Value)>| Value::from_iter(fields);
    match value {
        Val::Bool(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::S64(value) => value.into(),
        Val::U64(value) => value.into(),
        // By way of its shortest digits, or 0.1 would come out as 0.10000000149011612.
        Val::Float32(value) => to_json(Val::Float64(value.to_string().parse().unwrap_or(value.into()))),
        Val::Float64(value) if value.is_finite() => value.into(),
        Val::Float64(value) => value.to_string().into(),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::List(items) | Val::FixedLengthList(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect(),
        Val::Map(entries) => entries
            .into_iter()
            .map(|(key, value)| object(vec![("key", to_json(key)), ("value", to_json(value))]))
            .collect(),
        Val::Record(fields) => fields.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
        Val::Variant(tag, None) => json!({ "tag": tag }),
        Val::Variant(tag, payload) => object(vec![("tag", tag.into()), ("val", inner(payload))]),
        Val::Option(value) => inner(value),
        Val::Result(Ok(value)) => object(vec![("ok", inner(value))]),
        Val::Result(Err(value)) => object(vec![("err", inner(value))]),
        Val::Flags(names) => names.into(),
        // Functions with these types are not tools.
        Val::Resource(_) | Val::Future(_) | Val::Stream(_) | Val::ErrorContext(_) => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_f32_comes_back_as_it_left() {
        for number in [7.038531e-26, 0.1, -0.0, 1e-45, f32::MAX, f32::NEG_INFINITY, f32::NAN] {
            let value = Val::Float32(number);
            assert_eq!(from_json(&Type::Float32, &to_json(value.clone())).ok(), Some(value));
        }
    }
}
