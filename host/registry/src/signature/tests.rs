use toolcell_core::config::Material;

use super::*;

fn material(text: &str) -> Material {
    Material { path: None, text: text.into() }
}

#[test]
fn cosigns_signature_counts_for_its_key_and_its_digest_alone() {
    let key = Verifier::new(&Signer::Key(material(include_str!("../../tests/fixtures/cosign.pub")))).unwrap();
    let bundle = Signature::Bundle(include_str!("../../tests/fixtures/cosign.sigstore.json").into());
    let digest = "3603f38bd4732053e4d506db501ee9f25b77e3c3a8e646dd2acdaa41e5b7d020".parse().unwrap();
    assert_eq!(key.check_artifact(&bundle, digest), Ok(()));
    assert_eq!(key.check_artifact(&bundle, Digest::of("")), Err("it is over another digest".into()));
    let other = SigningKey::generate().unwrap().verifier().unwrap();
    assert_eq!(other.check_artifact(&bundle, digest), Err("it is by another key".into()));
}

/// The bundle is real, from Sigstore's public instance, but it attests to a package. So the most that it can do is
/// to pass the certificate, the log, the identity and the digest, and to fail at the last check.
#[test]
fn a_keyless_bundle_needs_its_identity_its_issuer_its_root_and_its_digest() {
    const WORKFLOW: &str =
        "https://github.com/prefix-dev/sigstore-example/.github/workflows/action.yaml@refs/heads/main";
    const GITHUB: &str = "https://token.actions.githubusercontent.com";
    const DIGEST: &str = "54303491a8418fbed24344b513546182c29b43bf282ceb433af65e2299f9271f";
    let bundle = Signature::Bundle(include_str!("../../tests/fixtures/github-attestation.sigstore.json").into());
    let is_theirs = |identity: &str, issuer: &str, root: Option<&str>, digest: &str| {
        let signer =
            Signer::Keyless { identity: identity.into(), issuer: issuer.into(), trusted_root: root.map(material) };
        let verdict = Verifier::new(&signer).unwrap().check_artifact(&bundle, digest.parse().unwrap());
        verdict.unwrap_err() == "it is an attestation, not a signature"
    };
    assert!(
        is_theirs(WORKFLOW, GITHUB, None, DIGEST) && is_theirs(&WORKFLOW.replace("main", "*"), GITHUB, None, DIGEST)
    );
    assert!(!is_theirs(&WORKFLOW.replace("heads/main", "tags/*"), GITHUB, None, DIGEST));
    assert!(!is_theirs(&WORKFLOW.replace("main", "ma"), GITHUB, None, DIGEST));
    assert!(!is_theirs(WORKFLOW, "https://issuer.example", None, DIGEST));
    assert!(!is_theirs(WORKFLOW, GITHUB, Some(include_str!("../../tests/fixtures/other-root.json")), DIGEST));
    assert!(!is_theirs(WORKFLOW, GITHUB, None, &DIGEST.replace('5', "6")));
}

#[test]
fn a_damaged_bundle_never_counts_for_what_was_not_signed() {
    let (key, digest) = (SigningKey::generate().unwrap(), Digest::of("signed"));
    let (verifier, mut random) = (key.verifier().unwrap(), fastrand::Rng::with_seed(6));
    let [artifact, file] = [key.sign_artifact(digest).unwrap(), key.sign_file(b"signed").unwrap()];
    assert_eq!(verifier.check_file(&file, b"signed"), Ok(()));
    assert!(verifier.check_file(&artifact, b"signed").is_err());
    for _ in 0..300 {
        let mut bundle = [&artifact, &file][random.usize(..2)].clone();
        let at = random.usize(..bundle.len());
        bundle.replace_range(at..=at, ["", "A", "\"", "{", "]"][random.usize(..5)]);
        assert!(verifier.check_file(&bundle, b"other").is_err());
        assert!(verifier.check_artifact(&Signature::Bundle(bundle), Digest::of("other")).is_err());
    }
}
