use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use toolcell_core::Env;

use super::*;

/// A hub on loopback that gives `answer` the path of each request.
fn hub(answer: fn(&str) -> String) -> (Env, Arc<AtomicUsize>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (env, count) = ([("HF_ENDPOINT", format!("http://{}/", listener.local_addr().unwrap()))], requests.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            count.fetch_add(1, Ordering::SeqCst);
            let _ = stream.write_all(answer(head[0].split(' ').nth(1).unwrap()).as_bytes());
        }
    });
    (env.into_iter().collect(), requests)
}

fn reply(status: &str, header: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\n{header}\r\n\r\n{body}")
}

fn files(models: &TempDir) -> usize {
    std::fs::read_dir(models.path())
        .unwrap()
        .flat_map(|model| std::fs::read_dir(model.unwrap().path()).unwrap())
        .count()
}

#[tokio::test]
async fn a_download_that_is_wrong_in_any_way_leaves_no_file() {
    type Answer = fn(&str) -> String;
    let answers: [(Answer, &str); 5] = [
        (|_| reply("200 OK", "content-length: 2", "{}"), "digest"),
        (|_| reply("200 OK", "content-length: 20", "{}"), "cannot download"),
        (|_| reply("200 OK", "server: hub", &"x".repeat(2 << 20)), "larger than 1 MiB"),
        (|_| reply("404 Not Found", "content-length: 0", ""), "404"),
        (|_| reply("302 Found", "location: /again", ""), "too often"),
    ];
    for (answer, said) in answers {
        let models = TempDir::new().unwrap();
        let model = LocalModel::from_hub("sentence-transformers/all-MiniLM-L6-v2", &hub(answer).0, models.path());
        let error = model.embed(&["x"]).await.unwrap_err();
        assert!(error.message.contains(said) && files(&models) == 0, "{error}");
    }
}

#[tokio::test]
async fn files_are_fetched_once_through_redirects() {
    let (env, requests) = hub(|path| match path.strip_prefix("/sentence-transformers/other/resolve/main/") {
        Some(file) => reply("307 Temporary Redirect", &format!("location: /cdn/{file}"), ""),
        None => reply("200 OK", "content-length: 2", "{}"),
    });
    let models = TempDir::new().unwrap();
    for _ in 0..2 {
        let error =
            LocalModel::from_hub("sentence-transformers/other", &env, models.path()).embed(&["x"]).await.unwrap_err();
        assert!(error.message.contains("cannot load the embedding model"), "{error}");
        assert_eq!((files(&models), requests.load(Ordering::SeqCst)), (3, 6));
    }
}
