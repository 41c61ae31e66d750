//! The macros of `toolcell-sdk`, which documents them.

mod component;
mod docs;
mod tool;

use proc_macro::TokenStream;
use quote::{format_ident, quote};
use syn::{DeriveInput, Ident, parse_macro_input, parse_quote};

#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), parse_macro_input!(item)).into()
}

#[proc_macro]
pub fn component(input: TokenStream) -> TokenStream {
    parse_macro_input!(input as component::Component).expand().into()
}

#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    let item = parse_macro_input!(item as DeriveInput);
    let name = &item.ident;
    let mut generics = item.generics.clone();
    let bound = parse_quote!(Self: ::toolcell_sdk::serde::Serialize + ::toolcell_sdk::schemars::JsonSchema);
    generics.make_where_clause().predicates.push(bound);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let derives = derives(quote!(::toolcell_sdk::serde::Serialize));
    quote! {
        #derives
        #item

        impl #parameters ::toolcell_sdk::IntoOutput for #name #arguments #bounds {
            fn into_output(self) -> ::toolcell_sdk::Result<::std::vec::Vec<::toolcell_sdk::Part>> {
                ::toolcell_sdk::IntoOutput::into_output(::toolcell_sdk::Json(self))
            }

            fn output_schema() -> ::std::option::Option<::toolcell_sdk::serde_json::Value> {
                <::toolcell_sdk::Json<Self> as ::toolcell_sdk::IntoOutput>::output_schema()
            }
        }
    }
    .into()
}

/// Derives through the SDK, so that a tool needs no other dependency.
fn derives(more: proc_macro2::TokenStream) -> proc_macro2::TokenStream {
    quote! {
        #[derive(::toolcell_sdk::serde::Deserialize, ::toolcell_sdk::schemars::JsonSchema, #more)]
        #[serde(crate = "::toolcell_sdk::serde")]
        #[schemars(crate = "::toolcell_sdk::schemars")]
    }
}

/// What `#[tool]` puts beside a function. The name shows in the error when the attribute is missing.
fn companion(function: &Ident) -> Ident {
    format_ident!("__{}_marked_as_tool", function, span = function.span())
}
