use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use fastrand::Rng;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_core::Code;

use super::*;

const TOKEN: &str = "dummy-0123/4567+89ab=";

fn source(text: &str) -> SecretSource {
    text.to_owned().try_into().unwrap()
}

fn project() -> (tempfile::TempDir, Secrets) {
    let folder = tempfile::tempdir().unwrap();
    let secrets = Secrets::new([("A", "from-env\n")].into_iter().collect(), folder.path(), &folder.path().join("s/t"));
    (folder, secrets)
}

#[test]
fn a_secret_is_stored_privately_with_no_keyring() {
    let (folder, secrets) = project();
    assert!(secrets.names().unwrap().is_empty() && !folder.path().join("s").exists());
    for (name, value) in [("b", "old"), ("a.v1", "other"), ("b", "new\r\n")] {
        secrets.set(name, value).unwrap();
    }
    assert_eq!(secrets.names().unwrap(), ["a.v1", "b"]);
    assert_eq!(secrets.read(&source("secret:b")).unwrap(), "new");
    let mode = |path| fs::metadata(folder.path().join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("s/t"), mode("s/t/b.v1")), (0o700, 0o600));
    assert_eq!([secrets.remove("b"), secrets.remove("b")], [Ok(true), Ok(false)]);
}

#[test]
fn a_bad_name_or_value_loses_nothing() {
    let (_folder, secrets) = project();
    secrets.set("a", "kept").unwrap();
    let long = "x".repeat(MAX_SECRET + 1);
    for (name, value) in [("../a", "x"), ("", "x"), (".a", "x"), ("a", " \n"), ("a", "x\ny"), ("a", &long)] {
        assert_eq!(secrets.set(name, value).unwrap_err().code, Code::Config, "{name}");
    }
    assert_eq!(secrets.read(&source("secret:a")).unwrap(), "kept");
}

#[test]
fn a_file_as_editors_save_it_is_read() {
    let (folder, secrets) = project();
    for text in ["value", "value\n", "\u{feff}value\r\n", "\n value \n\n"] {
        fs::write(folder.path().join("key"), text).unwrap();
        assert_eq!(secrets.read(&source("file:key")).unwrap(), "value");
    }
    assert_eq!(secrets.read(&source("env:A")).unwrap(), "from-env");
}

#[test]
fn an_unusable_secret_is_named_with_its_fix() {
    let (folder, secrets) = project();
    assert!(std::process::Command::new("mkfifo").arg(folder.path().join("pipe")).status().unwrap().success());
    fs::write(folder.path().join("two"), "hunter2\nmore").unwrap();
    fs::write(folder.path().join("big"), "x".repeat(1 << 20)).unwrap();
    for (from, cause, hint) in [
        ("env:B", "is not set", "set `B`"),
        ("secret:b", "is not set", "toolcell secret set b"),
        ("file:none", "is not set", "none"),
        ("file:pipe", "not a regular file", "pipe"),
        ("file:two", "more than one line", "two"),
        ("file:big", "longer than", "big"),
    ] {
        let error = secrets.check(&source(from)).unwrap_err();
        assert!(error.message.contains(from) && error.message.contains(cause), "{error}");
        assert!(error.hint.as_ref().unwrap().contains(hint) && !error.to_string().contains("hunter2"), "{error}");
    }
    assert_eq!(secrets.redactor([source("env:B"), source("env:A")].iter()).text("a from-env"), "a [redacted]");
}

fn percent(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn json(text: &str) -> String {
    let quoted = serde_json::to_string(text).unwrap();
    quoted[1..quoted.len() - 1].into()
}

fn encodings(secret: &str) -> Vec<String> {
    let each = |escape: fn(char) -> String| secret.chars().map(escape).collect();
    vec![
        secret.into(),
        secret.to_ascii_uppercase(),
        percent(secret),
        percent(secret).to_ascii_lowercase(),
        percent(&percent(secret)),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        json(secret).replace('/', "\\/"),
        json(&json(secret).replace('/', "\\/")),
        secret.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;").replace('\'', "&#039;"),
        each(|c| format!("&#{};", u32::from(c))),
        each(|c| format!("&#x{:X};", u32::from(c))),
        hex::encode(secret),
        hex::encode_upper(secret),
        BASE64_URL_SAFE_NO_PAD.encode(secret),
        secret.bytes().map(char::from).collect(),
    ]
}

fn in_pieces(scrubber: &Scrubber, mut text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut stream, mut out, max) = (scrubber.stream(), vec![], rng.usize(1..40));
    while !text.is_empty() {
        let (piece, rest) = text.split_at(rng.usize(0..=max.min(text.len())));
        out.extend(stream.push(Bytes::copy_from_slice(piece)));
        text = rest;
    }
    out.extend(stream.finish());
    out
}

fn random_secret(rng: &mut Rng) -> String {
    let alphabet: Vec<char> = if rng.bool() { "abcXYZ019-_/+=" } else { "abX01 %25&amp;\\\"'<é🔑" }.chars().collect();
    (0..rng.usize(8..40)).map(|_| rng.choice(&alphabet).unwrap()).collect::<String>().replace(' ', "x x") + "z"
}

#[test]
fn every_encoding_goes_wherever_the_stream_is_cut() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let secret = random_secret(&mut rng);
        let scrubber = Scrubber::new(&["another-secret".into(), secret.clone()]);
        for form in encodings(&secret) {
            let text = format!("({form}),\n({form})");
            assert_eq!(scrubber.text(&text), "([redacted]),\n([redacted])", "{secret} as {form}");
            assert_eq!(in_pieces(&scrubber, text.as_bytes(), &mut rng), scrubber.text(&text).as_bytes(), "{form}");
        }
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let wide = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
            assert_eq!(in_pieces(&scrubber, &wide(&format!("({secret})")), &mut rng), wide("([redacted])"), "{secret}");
        }
    }
}

#[test]
fn base64_goes_at_every_alignment_also_when_wrapped_or_escaped() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..200 {
        let secret = random_secret(&mut rng);
        let scrubber = Scrubber::new(std::slice::from_ref(&secret));
        let (before, after) = (rng.usize(0..90), rng.usize(0..4));
        let plain = format!("{}{secret}{}", "?".repeat(before), ">".repeat(after));
        let encoded = if rng.bool() { BASE64_STANDARD.encode(&plain) } else { BASE64_URL_SAFE_NO_PAD.encode(&plain) };
        let lines: Vec<_> = encoded.as_bytes().chunks(60).map(|line| str::from_utf8(line).unwrap()).collect();
        for text in [encoded.clone(), percent(&encoded), lines.join("\n"), lines.join("\r\n"), lines.join("\\n")] {
            let out = String::from_utf8(in_pieces(&scrubber, text.as_bytes(), &mut rng)).unwrap();
            let (head, tail) = out.split_once("[redacted]").unwrap_or_else(|| panic!("{secret} in {text}"));
            assert!(text.starts_with(head) && text.ends_with(tail), "{out}");
            if text == encoded {
                assert_eq!(head.len(), (before * 8).div_ceil(6));
                assert!(tail.trim_end_matches('=').len() <= (after * 8).div_ceil(6) + 1, "{out}");
            }
        }
    }
}

#[test]
fn other_text_passes_untouched() {
    let scrubber = Scrubber::new(&[TOKEN.into(), String::new()]);
    let samples = "ghp_0123456789abcdefghijklmnopqrstuvwxyz AKIAIOSFODNN7EXAMPLE dummy-0123/4567+89aX dummy-0123";
    assert!(matches!(scrubber.text(samples), std::borrow::Cow::Borrowed(text) if text == samples));
    let mut rng = Rng::with_seed(3);
    let noise: Vec<u8> = (0..50_000).map(|_| rng.u8(..)).chain(samples.bytes()).collect();
    assert_eq!(in_pieces(&scrubber, &noise, &mut rng), noise);
    assert!(Scrubber::new(&[String::new()]).is_empty());
}

#[test]
fn short_overlapping_and_wrapped_secrets_go_whole() {
    let basic = BASE64_STANDARD.encode("alice:open-sesame");
    for (secrets, text, expected) in [
        (&["q"][..], "aq", "a[redacted]"),
        (&["abcdef", "abcdefgh"], "(abcdefgh)", "([redacted])"),
        (&["abcdef", "defghi"], "(abcdefghi)", "([redacted])"),
        (&["abcdef"], "abcabcdefabcdef", "abc[redacted][redacted]"),
        (&["Bearer the-token"], "got the-token", "got [redacted]"),
        (&[&basic], "alice:open-sesame", "alice:[redacted]"),
    ] {
        let scrubber = Scrubber::new(&secrets.iter().map(ToString::to_string).collect::<Vec<_>>());
        assert_eq!(in_pieces(&scrubber, text.as_bytes(), &mut Rng::with_seed(4)), expected.as_bytes());
    }
}

#[test]
fn what_is_held_back_is_short_and_tells_nothing_of_the_secret() {
    let scrubber = Scrubber::new(&[TOKEN.into()]);
    let passed = |text: &str| scrubber.stream().push(Bytes::copy_from_slice(text.as_bytes()));
    for whole in ["data: dummy\n\n", "{\"a\":\"dummy\"}", "line\r\n"] {
        assert_eq!(passed(whole), whole);
    }
    assert_eq!([passed("guess dummy-0"), passed("guess wrong-0")], ["guess ", "guess "]);
    let word = "x".repeat(10_000) + TOKEN + &"y".repeat(10_000);
    assert!(passed(&word).len() > 19_000 - TOKEN.len() - 100);
    assert_eq!(
        in_pieces(&scrubber, word.as_bytes(), &mut Rng::with_seed(5)),
        word.replace(TOKEN, "[redacted]").as_bytes()
    );
}

#[test]
fn a_byte_of_utf16_is_not_the_end_of_a_line() {
    let scrubber = Scrubber::new(&["dummy-上-\u{a05}-key".into()]);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        let mut stream = scrubber.stream();
        let mut out: Vec<u8> =
            wide("(dummy-上-\u{a05}-key)").into_iter().flat_map(|byte| stream.push(vec![byte].into())).collect();
        out.extend(stream.finish());
        assert_eq!(out, wide("([redacted])"));
    }
}
