//! `#[tool]`: keeps the function as it is, and adds a constant that describes and calls it.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, GenericArgument, ItemFn, LitStr, Pat, PathArguments, Result, Type};

use crate::docs;

/// Attributes of a parameter that are meant for us, and that the compiler would refuse there.
const OURS: [&str; 4] = ["doc", "default", "serde", "schemars"];

pub fn expand(options: TokenStream, function: ItemFn) -> TokenStream {
    let constant = crate::companion(&function.sig.ident);
    // The constant exists after an error too, so that one mistake gives one message.
    let value = definition(options, &function).unwrap_or_else(Error::into_compile_error);
    let mut function = function;
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !OURS.iter().any(|name| attribute.path().is_ident(name)));
        }
    }
    let visibility = &function.vis;
    quote! {
        #function

        #[doc(hidden)]
        #[allow(non_upper_case_globals)]
        #visibility const #constant: ::toolcell_sdk::__private::Tool = { #value };
    }
}

fn definition(options: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let signature = &function.sig;
    let ident = &signature.ident;
    if let Some(keyword) = signature.asyncness {
        return Err(Error::new_spanned(keyword, "a tool cannot be `async`; a call has its own cell, so it may block"));
    }
    if signature.generics.type_params().next().is_some() || signature.generics.const_params().next().is_some() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a tool cannot be generic; its schema needs concrete types",
        ));
    }
    let (name, effect) = parse_options(options, ident.unraw().to_string())?;
    let docs::Docs { description, mut arguments } = docs::parse(&docs::text(&function.attrs));
    if description.is_empty() {
        return Err(Error::new_spanned(ident, "a tool needs a doc comment; it is all that a model knows about it"));
    }
    let parameters = signature.inputs.iter().map(|input| parameter(input, &mut arguments));
    let parameters = parameters.collect::<Result<Vec<_>>>()?;
    if let Some((stray, _)) = arguments.first() {
        return Err(Error::new_spanned(ident, format!("`# Arguments` lists `{stray}`, which is not a parameter")));
    }
    let fields = parameters.iter().map(|parameter| &parameter.field);
    let defaults = parameters.iter().map(|parameter| &parameter.default);
    let values = parameters.iter().map(|parameter| &parameter.value);
    let derives = crate::derives(quote!());
    let run = quote!(#ident(#(#values),*));
    let output = quote_spanned!(signature.output.span()=> ::toolcell_sdk::IntoOutput::into_output(#run));
    let returned = match &signature.output {
        syn::ReturnType::Default => quote!(()),
        syn::ReturnType::Type(_, kind) => kind.to_token_stream(),
    };
    Ok(quote! {
        #derives
        #[serde(deny_unknown_fields)]
        struct __Arguments { #(#fields),* }
        #(#defaults)*

        ::toolcell_sdk::__private::Tool {
            name: #name,
            description: #description,
            effect: #effect,
            input_schema: ::toolcell_sdk::__private::input_schema::<__Arguments>,
            output_schema: <#returned as ::toolcell_sdk::IntoOutput>::output_schema,
            call: |__json| {
                let __arguments: __Arguments = ::toolcell_sdk::__private::arguments(__json)?;
                #output
            },
        }
    })
}

fn parse_options(options: TokenStream, mut name: String) -> Result<(String, String)> {
    let mut effect = "write".to_owned();
    let parser = syn::meta::parser(|option| {
        if option.path.is_ident("effect") {
            let value: LitStr = option.value()?.parse()?;
            effect = value.value();
            if !["read", "write", "destructive"].contains(&effect.as_str()) {
                return Err(Error::new_spanned(value, r#"the effect is "read", "write" or "destructive""#));
            }
        } else if option.path.is_ident("name") {
            name = option.value()?.parse::<LitStr>()?.value();
        } else {
            return Err(option.error("`#[tool]` takes `effect` and `name`"));
        }
        Ok(())
    });
    let span = options.span();
    parser.parse2(options)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Err(Error::new(span, "a tool's name is made of ASCII letters, digits, `_` and `-`"));
    }
    Ok((name, effect))
}

struct Parameter {
    /// Its field in the struct of arguments.
    field: TokenStream,
    /// The function that gives its default, if it has one.
    default: TokenStream,
    /// How the field is passed to the tool.
    value: TokenStream,
}

/// Takes the parameter's entry out of `listed`.
fn parameter(input: &FnArg, listed: &mut Vec<(String, String)>) -> Result<Parameter> {
    let FnArg::Typed(typed) = input else {
        return Err(Error::new_spanned(input, "a tool is a free function; no state lasts between calls"));
    };
    let Pat::Ident(pattern) = &*typed.pat else {
        return Err(Error::new_spanned(&typed.pat, "give this parameter a plain name; it becomes the argument's name"));
    };
    let name = &pattern.ident;
    let entry = listed.iter().position(|(listed, _)| name.unraw() == listed).map(|index| listed.remove(index).1);
    let description = Some(docs::text(&typed.attrs)).filter(|text| !text.is_empty()).or(entry).into_iter();
    let (kind, value) = owned(&typed.ty, quote!(__arguments.#name))?;
    let is = |attribute: &Attribute, name| attribute.path().is_ident(name);
    let passed_on = typed.attrs.iter().filter(|attribute| is(attribute, "serde") || is(attribute, "schemars"));
    let (mut marker, mut default) = (quote!(), quote!());
    if let Some(attribute) = typed.attrs.iter().find(|attribute| is(attribute, "default")) {
        let expression = match &attribute.meta {
            syn::Meta::Path(_) => quote!(::std::default::Default::default()),
            _ => match attribute.parse_args()? {
                Expr::Lit(text) if matches!(text.lit, syn::Lit::Str(_)) => quote!(::std::convert::From::from(#text)),
                expression => quote!(#expression),
            },
        };
        let function = format_ident!("__default_{}", name);
        let path = function.to_string();
        marker = quote!(#[serde(default = #path)]);
        default = quote!(fn #function() -> #kind { #expression });
    }
    Ok(Parameter { field: quote!(#(#[doc = #description])* #marker #(#passed_on)* #name: #kind), default, value })
}

/// The type that holds an argument, and how to get the parameter's type from `field`.
fn owned(kind: &Type, field: TokenStream) -> Result<(TokenStream, TokenStream)> {
    let to_owned = |inner: &Type| quote!(<#inner as ::std::borrow::ToOwned>::Owned);
    match kind {
        Type::ImplTrait(_) => return Err(Error::new_spanned(kind, "a tool's schema needs a concrete type here")),
        Type::Reference(borrow) if borrow.mutability.is_some() => {
            return Err(Error::new_spanned(kind, "take this by value; a tool answers through what it returns"));
        }
        Type::Reference(borrow) => return Ok((to_owned(&borrow.elem), quote!(&#field))),
        Type::Path(path) => {
            if let Some(last) = path.path.segments.last().filter(|last| last.ident == "Option")
                && let PathArguments::AngleBracketed(angled) = &last.arguments
                && let Some(GenericArgument::Type(Type::Reference(borrow))) = angled.args.first()
            {
                let inner = to_owned(&borrow.elem);
                return Ok((quote!(Option<#inner>), quote!(#field.as_ref().map(::std::borrow::Borrow::borrow))));
            }
        }
        _ => {}
    }
    Ok((kind.to_token_stream(), field))
}

#[test]
fn misuse_is_explained() {
    let cases = [
        ("", "fn a() {}", "needs a doc comment"),
        ("", "/** A. */ async fn a() {}", "cannot be `async`"),
        ("", "/** A. */ fn a<T>(t: T) {}", "cannot be generic"),
        ("", "/** A. */ fn a(&self) {}", "free function"),
        ("", "/** A. */ fn a((x, y): (u8, u8)) {}", "plain name"),
        ("", "/** A. */ fn a(x: &mut u8) {}", "by value"),
        ("", "/// A.\n/// # Arguments\n/// * `y` - Y.\nfn a(x: u8) {}", "lists `y`"),
        (r#"effect = "readonly""#, "/** A. */ fn a() {}", r#""read", "write" or"#),
        (r#"name = "a b""#, "/** A. */ fn a() {}", "ASCII letters"),
        ("safe", "/** A. */ fn a() {}", "takes `effect` and `name`"),
    ];
    for (options, function, expected) in cases {
        let error = definition(options.parse().unwrap(), &syn::parse_str(function).unwrap()).unwrap_err();
        assert!(error.to_string().contains(expected), "{function}: {error}");
    }
}
