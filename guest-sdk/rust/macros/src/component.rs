//! `component!`: the list of tools and what they need.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, Path, Result, Token, bracketed};

const CAPABILITIES: [&str; 7] = ["read", "write", "http", "env", "secrets", "memories", "sql"];

pub struct Component {
    tools: Vec<Path>,
    capabilities: Vec<(Ident, Vec<Expr>)>,
}

impl Parse for Component {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut component = Self { tools: vec![], capabilities: vec![] };
        while !input.is_empty() {
            let key: Ident = input.parse()?;
            if key != "tools" && !CAPABILITIES.iter().any(|known| key == known) {
                return Err(Error::new_spanned(
                    key,
                    "expected `tools`, `read`, `write`, `http`, `env`, `secrets`, `memories` or `sql`",
                ));
            }
            input.parse::<Token![:]>()?;
            if key == "tools" {
                component.tools.extend(list(input)?);
            } else {
                component.capabilities.push((key, list(input)?));
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if component.tools.is_empty() {
            return Err(input.error("list the `#[tool]` functions, as in `tools: [first, module::second]`"));
        }
        Ok(component)
    }
}

fn list<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    let items;
    bracketed!(items in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated(&items)?.into_iter().collect())
}

impl Component {
    pub fn expand(mut self) -> TokenStream {
        for last in self.tools.iter_mut().filter_map(|path| path.segments.last_mut()) {
            last.ident = crate::companion(&last.ident);
        }
        let tools = self.tools;
        let capabilities = self.capabilities.iter().map(|(key, items)| quote!(#key: &[#(#items),*]));
        quote! {
            /// This crate's tools, as the host sees them.
            pub struct Tools;

            impl ::toolcell_sdk::Component for Tools {
                const TOOLS: &'static [::toolcell_sdk::__private::Tool] = &[#(#tools),*];
                #[allow(clippy::needless_update)]
                const ABOUT: ::toolcell_sdk::__private::About = ::toolcell_sdk::__private::About {
                    name: env!("CARGO_PKG_NAME"),
                    version: env!("CARGO_PKG_VERSION"),
                    description: env!("CARGO_PKG_DESCRIPTION"),
                    #(#capabilities,)*
                    ..::toolcell_sdk::__private::About::NOTHING
                };
            }

            const _: () = ::toolcell_sdk::__private::assert_distinct(<Tools as ::toolcell_sdk::Component>::TOOLS);

            #[cfg(target_family = "wasm")]
            ::toolcell_sdk::__private::export!(Tools);
        }
    }
}
