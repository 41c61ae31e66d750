//! Mends two things about the preview 1 adapter, by rewriting the module that it is applied to.
//!
//! The adapter keeps its state in the module's memory, in pages that it adds to the end. Go and older C
//! libraries take all of memory for their heap, and overwrite them. So the memory grows to the cell's cap
//! at once, which costs nothing until it is touched, and the adapter gets the last pages. The module
//! sees a size of its own, which `memory.grow` moves up towards them.
//!
//! The adapter also turns every exit status but 0 into 1, so `proc_exit` goes around it.

use std::convert::Infallible;

use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1;
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, ExportKind, ExportSection, Function, FunctionSection, GlobalSection,
    GlobalType, ImportSection, Instruction, MemoryType, Module, SectionId, TypeSection, ValType,
};
use wasmtime::wasmparser::types::TypesRef;
use wasmtime::wasmparser::{self, Operator, Parser, Validator};
use wit_component::StringEncoding;

use crate::wasi::ROOM;

const PAGE_BITS: i32 = 16;
const MAX_PAGES: u64 = 1 << 16;

type Step<T = ()> = Result<T, reencode::Error<Infallible>>;

/// The first index of each kind that the module leaves free.
struct Rewriter {
    /// The function that is imported from [`ROOM`]. All that the module defines move up by one.
    room: u32,
    functions: u32,
    types: u32,
    globals: u32,
    memory: wasmparser::MemoryType,
}

/// `imported` is how many functions the module imports.
pub fn rewrite(wasm: &[u8], imported: u32) -> wasmtime::Result<Vec<u8>> {
    let types = Validator::new().validate_all(wasm)?;
    let types: TypesRef = types.as_ref();
    wasmtime::ensure!(types.memory_count() > 0, "the module has no memory");
    let mut rewriter = Rewriter {
        room: imported,
        functions: types.function_count() + 1,
        types: types.core_type_count_in_module(),
        globals: types.global_count(),
        memory: types.memory_at(0),
    };
    let mut module = Module::new();
    rewriter.parse_core_module(&mut module, Parser::new(0), wasm)?;
    let mut wasm = module.finish();
    declare_room(&mut wasm).map_err(wasmtime::Error::from_boxed)?;
    Ok(wasm)
}

fn declare_room(wasm: &mut Vec<u8>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let wit = "package toolcell:module; interface memory { room: func() -> u32; } world adapted { import memory; }";
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("module.wit", wit)?;
    let world = resolve.select_world(&[package], None)?;
    Ok(wit_component::embed_component_metadata(wasm, &resolve, world, StringEncoding::UTF8)?)
}

impl Rewriter {
    /// The module's own size, and the first page of the adapter's, which is 0 until the memory has grown.
    fn size_and_top(&self) -> (u32, u32) {
        (self.globals, self.globals + 1)
    }

    fn add_globals(&self, section: &mut GlobalSection) {
        for pages in [self.memory.initial as i32, 0] {
            let counter = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
            section.global(counter, &ConstExpr::i32_const(pages));
        }
    }

    /// `need(pages) -> pages`, `grow(pages) -> old size` and the adapter's `realloc`, in that order.
    fn bodies(&self) -> [Function; 3] {
        let ((size, top), need_index) = (self.size_and_top(), self.functions);
        let [mut need, mut grow, mut realloc] = [(); 3].map(|()| Function::new([]));

        let mut code = need.instructions();
        code.global_get(top).i32_eqz().if_(BlockType::Empty);
        code.call(self.room).memory_grow(0).drop().memory_size(0).global_set(top).end();
        // The cap leaves less than two pages, so asking for them ends the call as any tool's would end.
        code.local_get(0).global_get(top).global_get(size).i32_sub().i32_gt_u().if_(BlockType::Empty);
        code.i32_const(2).memory_grow(0).unreachable().end().local_get(0).end();

        let mut code = grow.instructions();
        let maximum = self.memory.maximum.unwrap_or(MAX_PAGES) as i32;
        code.local_get(0).i32_const(maximum).global_get(size).i32_sub().i32_gt_u().if_(BlockType::Empty);
        code.i32_const(-1).return_().end();
        code.global_get(size).local_get(0).call(need_index).global_get(size).i32_add().global_set(size).end();

        let mut code = realloc.instructions();
        code.local_get(3).i32_const((1 << PAGE_BITS) - 1).i32_add().i32_const(PAGE_BITS).i32_shr_u();
        code.call(need_index).local_set(3).global_get(top).local_get(3).i32_sub().global_set(top);
        code.global_get(top).i32_const(PAGE_BITS).i32_shl().end();
        [need, grow, realloc]
    }
}

impl Reencode for Rewriter {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Step<u32> {
        Ok(index.saturating_add((index >= self.room).into()))
    }

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Step<MemoryType> {
        Ok(MemoryType { maximum: None, ..utils::memory_type(self, memory) })
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Step<Instruction<'a>> {
        match operator {
            Operator::MemorySize { mem: 0 } => Ok(Instruction::GlobalGet(self.size_and_top().0)),
            Operator::MemoryGrow { mem: 0 } => Ok(Instruction::Call(self.functions + 1)),
            other => utils::instruction(self, other),
        }
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, old: wasmparser::TypeSectionReader) -> Step {
        utils::parse_type_section(self, types, old)?;
        [0, 1, 4].into_iter().for_each(|count| types.ty().function(vec![ValType::I32; count], [ValType::I32]));
        Ok(())
    }

    fn parse_import_section(&mut self, imports: &mut ImportSection, old: wasmparser::ImportSectionReader) -> Step {
        for import in old.into_imports() {
            let import = import?;
            let (module, name) = match (import.module, import.name) {
                (PREVIEW1, "proc_exit") => ("wasi:cli/exit@0.2.12", "exit-with-code"),
                other => other,
            };
            imports.import(module, name, self.entity_type(import.ty)?);
        }
        imports.import(ROOM, "room", EntityType::Function(self.types));
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        old: wasmparser::FunctionSectionReader,
    ) -> Step {
        utils::parse_function_section(self, functions, old)?;
        functions.function(self.types + 1).function(self.types + 1).function(self.types + 2);
        Ok(())
    }

    fn parse_global_section(&mut self, globals: &mut GlobalSection, old: wasmparser::GlobalSectionReader) -> Step {
        utils::parse_global_section(self, globals, old).map(|()| self.add_globals(globals))
    }

    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        last: Option<SectionId>,
        next: Option<SectionId>,
    ) -> Step {
        if next == Some(SectionId::Export) && last != Some(SectionId::Global) {
            let mut globals = GlobalSection::new();
            self.add_globals(&mut globals);
            module.section(&globals);
        }
        Ok(())
    }

    fn parse_export_section(&mut self, exports: &mut ExportSection, old: wasmparser::ExportSectionReader) -> Step {
        utils::parse_export_section(self, exports, old)?;
        exports.export("cabi_realloc_adapter", ExportKind::Func, self.functions + 2);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, old: wasmparser::CodeSectionReader) -> Step {
        utils::parse_code_section(self, code, old)?;
        self.bodies().iter().for_each(|body| _ = code.function(body));
        Ok(())
    }
}
