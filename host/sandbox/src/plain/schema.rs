//! JSON Schemas for WIT types.

use serde_json::{Map, Value, json};
use toolcell_core::manifest::Manifest;
use wasmtime::component::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

pub enum Unfit {
    /// A resource, stream or future, which JSON cannot carry.
    NotData,
    TooLarge,
}

/// Counts what it writes, since a type that names another twice doubles in size at each level.
#[derive(Default)]
pub struct Schemas {
    bytes: usize,
}

impl Schemas {
    fn spend(&mut self, bytes: usize) -> Result<(), Unfit> {
        self.bytes += bytes;
        if self.bytes > Manifest::MAX_BYTES { Err(Unfit::TooLarge) } else { Ok(()) }
    }

    pub fn of(&mut self, kind: &Type, way: Direction) -> Result<Value, Unfit> {
        self.spend(64)?;
        Ok(match kind {
            Type::Bool => json!({"type": "boolean"}),
            Type::S8 => integer(i8::MIN, i8::MAX),
            Type::U8 => integer(u8::MIN, u8::MAX),
            Type::S16 => integer(i16::MIN, i16::MAX),
            Type::U16 => integer(u16::MIN, u16::MAX),
            Type::S32 => integer(i32::MIN, i32::MAX),
            Type::U32 => integer(u32::MIN, u32::MAX),
            // These bounds would not survive a client that reads numbers as doubles.
            Type::S64 => json!({"type": "integer"}),
            Type::U64 => json!({"type": "integer", "minimum": 0}),
            Type::Float32 | Type::Float64 if way == Direction::In => json!({"type": "number"}),
            Type::Float32 | Type::Float64 => json!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "inf", "-inf"]}]}),
            Type::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Type::String => json!({"type": "string"}),
            Type::List(list) => json!({"type": "array", "items": self.of(&list.ty(), way)?}),
            Type::FixedLengthList(list) => {
                let (items, length) = (self.of(&list.ty(), way)?, list.len());
                json!({"type": "array", "items": items, "minItems": length, "maxItems": length})
            }
            Type::Map(map) => {
                json!({"type": "array", "items": self.object([("key", map.key()), ("value", map.value())], way)?})
            }
            Type::Record(record) => self.object(record.fields().map(|field| (field.name, field.ty)), way)?,
            Type::Tuple(tuple) => {
                let items = tuple.types().map(|kind| self.of(&kind, way)).collect::<Result<Vec<_>, _>>()?;
                json!({"type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items})
            }
            Type::Variant(variant) => {
                let cases = variant.cases().map(|case| {
                    self.spend(case.name.len() + 128)?;
                    let mut schema =
                        self.object([("tag", Type::String)].into_iter().chain(case.ty.map(|ty| ("val", ty))), way)?;
                    schema["properties"]["tag"]["const"] = case.name.into();
                    Ok(schema)
                });
                json!({"oneOf": cases.collect::<Result<Vec<_>, _>>()?})
            }
            Type::Enum(cases) => self.names(cases.names())?,
            Type::Flags(flags) => json!({"type": "array", "items": self.names(flags.names())?}),
            Type::Option(option) => json!({"anyOf": [self.of(&option.ty(), way)?, {"type": "null"}]}),
            Type::Result(result) => {
                let sides = [("ok", result.ok()), ("err", result.err())].into_iter().map(|(name, kind)| {
                    let schema = kind.map_or(Ok(json!({"type": "null"})), |kind| self.of(&kind, way))?;
                    Ok(json!({"type": "object", "properties": {name: schema}, "required": [name], "additionalProperties": false}))
                });
                json!({"oneOf": sides.collect::<Result<Vec<_>, _>>()?})
            }
            Type::Own(_) | Type::Borrow(_) | Type::Future(_) | Type::Stream(_) | Type::ErrorContext => {
                return Err(Unfit::NotData);
            }
        })
    }

    pub fn object<'a>(
        &mut self,
        fields: impl IntoIterator<Item = (&'a str, Type)>,
        way: Direction,
    ) -> Result<Value, Unfit> {
        let (mut properties, mut required) = (Map::new(), vec![]);
        for (name, kind) in fields {
            self.spend(2 * name.len())?;
            properties.insert(name.into(), self.of(&kind, way)?);
            required.extend((!matches!(kind, Type::Option(_))).then_some(name));
        }
        let mut schema =
            json!({"type": "object", "properties": {}, "required": required, "additionalProperties": false});
        schema["properties"] = properties.into();
        Ok(schema)
    }

    fn names<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Result<Value, Unfit> {
        let names = names.map(|name| self.spend(name.len() + 8).map(|()| name)).collect::<Result<Vec<_>, _>>()?;
        Ok(json!({"type": "string", "enum": names}))
    }
}

fn integer<T: Into<i64>>(minimum: T, maximum: T) -> Value {
    json!({"type": "integer", "minimum": minimum.into(), "maximum": maximum.into()})
}
