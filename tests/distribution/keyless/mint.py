"""Writes a keyless signature of the manifest beside it, and the trusted root that it counts under.

It stands in for Fulcio, its CT log and Rekor, with keys that are thrown away. It needs `cryptography`.
"""

import base64
import hashlib
import json
import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

IDENTITY = "https://ci.example/acme/tools/release.yml@refs/tags/v1"
ISSUER = "https://issuer.example"
IN_TOTO = "application/vnd.in-toto+json"
WHEN = datetime(2026, 1, 1, tzinfo=UTC)
Key = ec.EllipticCurvePrivateKey


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def sha(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def public(key: Key) -> bytes:
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def sign(key: Key, data: bytes) -> bytes:
    return key.sign(data, ec.ECDSA(hashes.SHA256()))


def sized(data: bytes, width: int) -> bytes:
    return len(data).to_bytes(width) + data


def certificates(fulcio: Key, ct: Key, signer: Key) -> tuple[x509.Certificate, x509.Certificate]:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    start = x509.CertificateBuilder().issuer_name(name).serial_number(1).not_valid_before(WHEN)
    root = start.subject_name(name).public_key(fulcio.public_key()).not_valid_after(WHEN + timedelta(days=1))
    root = root.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    root = root.add_extension(x509.KeyUsage(*[False] * 5, True, *[False] * 3), critical=True)
    leaf = start.subject_name(x509.Name([])).public_key(signer.public_key())
    leaf = leaf.not_valid_after(WHEN + timedelta(minutes=10))
    leaf = leaf.add_extension(x509.KeyUsage(True, *[False] * 8), critical=True)
    leaf = leaf.add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]), critical=False)
    leaf = leaf.add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(IDENTITY)]), critical=True)

    def extended(builder: x509.CertificateBuilder, oid: str, tag: bytes, data: bytes) -> x509.CertificateBuilder:
        extension = x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), tag + sized(data, 1))
        return builder.add_extension(extension, critical=False)

    leaf = extended(leaf, "1.3.6.1.4.1.57264.1.8", b"\x0c", ISSUER.encode())
    # RFC 6962, section 3.2
    time = struct.pack(">Q", int(WHEN.timestamp()) * 1000)
    before = sized(leaf.sign(fulcio, hashes.SHA256()).tbs_certificate_bytes, 3)
    promise = sign(ct, b"\0\0" + time + b"\0\1" + sha(public(fulcio)) + before + b"\0\0")
    sct = b"\0" + sha(public(ct)) + time + b"\0\0\4\3" + sized(promise, 2)
    leaf = extended(leaf, "1.3.6.1.4.1.11129.2.4.2", b"\x04", sized(sized(sct, 2), 2))
    return root.sign(fulcio, hashes.SHA256()), leaf.sign(fulcio, hashes.SHA256())


def log_entry(rekor: Key, envelope: dict[str, Any], payload: bytes, leaf: x509.Certificate) -> dict[str, Any]:
    spec = {
        "envelopeHash": {"algorithm": "sha256", "value": sha(canonical(envelope)).hex()},
        "payloadHash": {"algorithm": "sha256", "value": sha(payload).hex()},
        "signatures": [
            {"signature": envelope["signatures"][0]["sig"], "verifier": b64(leaf.public_bytes(Encoding.PEM))}
        ],
    }
    body = canonical({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec})
    log, time = sha(public(rekor)), int(WHEN.timestamp()) + 1
    # The entry is the second of two.
    first = sha(b"\0")
    top = b64(sha(b"\1" + first + sha(b"\0" + body)))
    note = f"rekor.example - 1\n2\n{top}\n"
    note += f"\n— rekor.example {b64(log[:4] + sign(rekor, note.encode()))}\n"
    promise = canonical({"body": b64(body), "integratedTime": time, "logID": log.hex(), "logIndex": 1})
    proof = {"logIndex": "1", "rootHash": top, "treeSize": "2", "hashes": [b64(first)]}
    return {
        "logIndex": "1",
        "logId": {"keyId": b64(log)},
        "kindVersion": {"kind": "dsse", "version": "0.0.1"},
        "integratedTime": str(time),
        "inclusionPromise": {"signedEntryTimestamp": b64(sign(rekor, promise))},
        "inclusionProof": proof | {"checkpoint": {"envelope": note}},
        "canonicalizedBody": b64(body),
    }


def main() -> None:
    folder = Path(__file__).parent
    digest = sha((folder / "manifest.json").read_bytes()).hex()
    fulcio, ct, rekor, signer = (ec.generate_private_key(ec.SECP256R1()) for _ in range(4))
    root, leaf = certificates(fulcio, ct, signer)
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": {"sha256": digest}, "annotations": {}}],
        "predicateType": "https://sigstore.dev/cosign/sign/v1",
        "predicate": {},
    }
    payload = canonical(statement)
    signed = f"DSSEv1 {len(IN_TOTO)} {IN_TOTO} {len(payload)} ".encode() + payload
    envelope = {"payload": b64(payload), "payloadType": IN_TOTO, "signatures": [{"sig": b64(sign(signer, signed))}]}
    bundle = {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {
            "certificate": {"rawBytes": b64(leaf.public_bytes(Encoding.DER))},
            "tlogEntries": [log_entry(rekor, envelope, payload, leaf)],
        },
        "dsseEnvelope": envelope,
    }
    valid = {"validFor": {"start": "2025-01-01T00:00:00Z"}}

    def log(url: str, key: Key) -> dict[str, Any]:
        about = {"rawBytes": b64(public(key)), "keyDetails": "PKIX_ECDSA_P256_SHA_256"} | valid
        return {
            "baseUrl": url,
            "hashAlgorithm": "SHA2_256",
            "publicKey": about,
            "logId": {"keyId": b64(sha(public(key)))},
        }

    authority = {
        "subject": {"organization": "test", "commonName": "test"},
        "uri": "https://fulcio.example",
        "certChain": {"certificates": [{"rawBytes": b64(root.public_bytes(Encoding.DER))}]},
    }
    trusted = {
        "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
        "tlogs": [log("https://rekor.example", rekor)],
        "ctlogs": [log("https://ct.example", ct)],
        "certificateAuthorities": [authority | valid],
    }
    for name, value in [("bundle.json", bundle), ("trusted_root.json", trusted)]:
        (folder / name).write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    main()
