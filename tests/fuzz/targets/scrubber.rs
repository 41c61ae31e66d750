//! The secret scrubber. An input is a secret, the text before it, and the text after it.
#![no_main]

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use libfuzzer_sys::{Corpus, fuzz_target};
use memchr::memmem;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_effects::secrets::Scrubber;
use toolcell_fuzz::{Dice, stays_linear};

const MARK: &str = "[redacted]";

fuzz_target!(|input: &[u8]| -> Corpus {
    let mut fields = input.splitn(3, |byte| *byte == b'\x0c');
    let [secret, before, after] = [(); 3].map(|()| fields.next().unwrap_or_default());
    // As secrets are when they have been read. The encodings of a shorter one are left alone.
    let is_secret = |text: &&str| (6..=64).contains(&text.len()) && !text.contains(char::is_control);
    let Some(secret) = str::from_utf8(secret).ok().map(str::trim).filter(is_secret) else { return Corpus::Reject };
    let (scrubber, mut dice) = (Scrubber::new(&[secret.into(), "another-secret".into()]), Dice::of(input));

    let forms = forms(secret, &mut dice);
    for form in [(); 3].map(|()| &forms[dice.below(forms.len())]) {
        let text = [before, form, after].concat();
        for out in [scrubber.bytes(&text).into(), streamed(&scrubber, &dice.cut(&text))] {
            assert!(!survives(form, &out), "{:?} survives", String::from_utf8_lossy(form));
        }
    }

    let (engine, width) =
        ([BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD][dice.below(2)].clone(), [60, 64, 76][dice.below(3)]);
    let encoded = engine.encode([before, secret.as_bytes(), after].concat());
    let wrap = ["", "\n", "\r\n", "\\n"][dice.below(4)];
    let wrapped = encoded.as_bytes().chunks(width).collect::<Vec<_>>().join(wrap.as_bytes());
    let out = String::from_utf8(streamed(&scrubber, &dice.cut(&wrapped))).unwrap().replace(wrap, "");
    let its_own = &encoded[(before.len() * 8).div_ceil(6)..(before.len() + secret.len()) * 8 / 6];
    assert!(!survives(its_own.as_bytes(), out.as_bytes()), "{its_own} survives in {out}");

    // A stream passes a short line on at once, so it does not look for base64 that goes on in the next.
    for line in [before, secret.as_bytes(), after].concat().split_inclusive(|byte| *byte == b'\n').take(4) {
        let whole = scrubber.bytes(line);
        assert_eq!(streamed(&scrubber, &dice.cut(line)), *whole, "a split changes the result");
        assert!(whole == line || is_marked(&whole), "text was lost");
    }
    stays_linear(&[before, after].concat(), |text| streamed(&scrubber, &text.chunks(16).collect::<Vec<_>>()));
    Corpus::Keep
});

fn streamed(scrubber: &Scrubber, pieces: &[&[u8]]) -> Vec<u8> {
    let mut stream = scrubber.stream();
    let mut out: Vec<u8> = pieces.iter().flat_map(|piece| stream.push(Bytes::copy_from_slice(piece))).collect();
    out.extend(stream.finish());
    out
}

fn wide(text: &str) -> [Vec<u8>; 2] {
    [u16::to_le_bytes, u16::to_be_bytes].map(|order| text.encode_utf16().flat_map(order).collect())
}

/// The ranges of the marks in `out`.
fn marks(out: &[u8]) -> Vec<std::ops::Range<usize>> {
    let [little, big] = wide(MARK);
    let find = |mark: &[u8]| memmem::find_iter(out, mark).map(|at| at..at + mark.len()).collect::<Vec<_>>();
    [find(MARK.as_bytes()), find(&little), find(&big)].concat()
}

fn is_marked(out: &[u8]) -> bool {
    !marks(out).is_empty()
}

/// Whether `form` is in `out`, other than by way of a mark's own letters.
fn survives(form: &[u8], out: &[u8]) -> bool {
    let marks = marks(out);
    memmem::find_iter(out, form).any(|at| marks.iter().all(|mark| mark.end <= at || at + form.len() <= mark.start))
}

/// Each form that docs/http.md lists, written by other code than the scrubber's.
fn forms(secret: &str, dice: &mut Dice) -> Vec<Vec<u8>> {
    let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let json = |text: &str| {
        let quoted = serde_json::to_string(text).unwrap();
        quoted[1..quoted.len() - 1].replace('/', "\\/")
    };
    let mut mixed = |text: &str| {
        let spell = |c: char| match dice.below(8) {
            0 => percent(&c.to_string()),
            1 => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
            2 => format!("&#{};", u32::from(c)),
            3 => format!("&#x{:X};", u32::from(c)),
            4 => c.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect(),
            _ => c.to_string(),
        };
        text.chars().map(spell).collect::<String>()
    };
    let texts = [
        secret.into(),
        secret.to_ascii_uppercase(),
        percent(secret),
        percent(&percent(secret)),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        json(secret),
        json(&json(secret)),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;").replace('\'', "&#039;"),
        hex::encode(secret),
        secret.bytes().map(char::from).collect(),
        mixed(secret),
        mixed(&BASE64_STANDARD.encode(secret)),
    ];
    texts.map(String::into_bytes).into_iter().chain(wide(secret)).collect()
}
