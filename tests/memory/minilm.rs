//! The real model, which `.ci/install-minilm` downloads.

use std::path::PathBuf;

use super::*;

fn folder() -> PathBuf {
    let root = std::env::var_os("TOOLCELL_COUNTERPARTS")
        .map_or(std::env::temp_dir().join("toolcell-counterparts"), Into::into);
    assert!(root.join("minilm/model.safetensors").is_file(), "run `.ci/install-minilm {}/minilm`", root.display());
    root.join("minilm")
}

#[test]
fn the_model_finds_a_paraphrase_that_shares_no_word() {
    let project = Project::new("");
    for text in ["My dog is called Rex", "The invoice is due on Friday", "She is allergic to peanuts"] {
        remember(&project, text, &[]);
    }
    let recall = || texts(memory(&project, &["recall", "which foods must be avoided?", "--limit", "1"]).ok());
    assert_eq!(recall(), [""; 0]);
    project.put("toolcell.toml", format!("[memory]\nembedding = '{}'", folder().display()));
    assert_eq!(recall(), ["She is allergic to peanuts"]);
}

#[test]
fn it_is_downloaded_once_and_gives_the_published_similarities() {
    let hub = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", hub.local_addr().unwrap());
    // After the three files it is gone, so a second download would fail.
    std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        for mut stream in hub.incoming().flatten().take(3) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let file = head[0]
                .split(' ')
                .nth(1)
                .unwrap()
                .strip_prefix("/sentence-transformers/all-MiniLM-L6-v2/resolve/main/");
            let body = std::fs::read(folder().join(file.unwrap())).unwrap();
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    let project = Project::new("[memory]\nembedding = 'sentence-transformers/all-MiniLM-L6-v2'");
    let project = project.with_own_cache().with_env("HF_ENDPOINT", &endpoint);
    for text in ["It's so sunny outside!", "He drove to the stadium."] {
        remember(&project, text, &["--importance", "10"]);
    }
    // With no word shared and full importance, the score is the cosine. These are from the quickstart of
    // Sentence Transformers.
    let found = memory(&project, &["recall", "The weather is lovely today.", "--threshold", "0"]);
    for (n, published) in [0.6660, 0.1046].into_iter().enumerate() {
        let score = found.ok()["memories"][n]["score"].as_f64().unwrap();
        assert!((score - published).abs() < 0.001, "{score} is not {published}");
    }
}
