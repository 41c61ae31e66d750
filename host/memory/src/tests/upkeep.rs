use super::*;

const DAY: i64 = 24 * 3600 * 1000;

#[tokio::test]
async fn the_score_weighs_recall_freshness_and_consistency() {
    let rig = Rig::in_memory();
    rig.add("Ada likes tea").await;
    rig.pass(31 * DAY);
    let cat = rig.add("The cat is called Miso").await;
    let then = rig.pass(1);
    rig.pass(1);
    rig.add("Deploys happen on Friday").await;
    rig.add("deploys happen on friday!").await;
    rig.add_baseline(None, "what does Ada like", "TEA").await.unwrap();
    rig.add_baseline(None, "the cat's name", &cat).await.unwrap();
    rig.forget(&cat).await.unwrap();
    rig.add("The dog is called Rex").await;

    let health = rig.evaluate(None, then).await.unwrap();
    assert_eq!([health.recall, health.freshness, health.consistency, health.score], [0.5, 0.75, 0.5, 0.55]);
    let Drift { score_change, added, changed, removed, .. } = health.drift;
    assert_eq!((score_change, added, changed, removed), (Some(-0.35), 3, 0, 1));
    rig.rollback(rig.point_at(then).await.unwrap(), false).await.unwrap();
    assert_eq!(rig.evaluate(None, then).await.unwrap().score, 0.9, "the baselines outlast a rollback");
}

#[tokio::test]
async fn consolidation_merges_duplicates_and_not_disagreements() {
    for others in [0, 1100] {
        let rig = Rig::in_memory();
        rig.fill((0..others).map(|n| format!("entry {n}"))).await;
        let long = "the quarterly planning meeting for the whole platform team is held in the large room upstairs";
        let tagged =
            |text: String, tag: &str, importance| Note { tags: vec![tag.into()], importance, ..Note::new(text) };
        let kept = rig.remember(tagged(format!("{long} at 3"), "a", Some(9))).await.unwrap().id;
        rig.remember(tagged(format!("So, {long} at 3."), "b", None)).await.unwrap();
        for text in [format!("{long} at 4"), format!("{long} not at 3"), "Ada owes Bob".into(), "Bob owes Ada".into()] {
            rig.add(&text).await;
        }
        let before = rig.state().await;
        assert_eq!(rig.consolidate(None, 0.9, true).await.unwrap().1.len(), 1);
        assert_eq!(rig.state().await, before);
        let (changed, merges) = rig.consolidate(None, 0.9, false).await.unwrap();
        assert_eq!(
            (&merges[0].kept.id, &merges[0].kept.tags, merges[0].merged.len()),
            (&kept, &vec!["a".into(), "b".into()], 1)
        );
        assert_eq!(rig.found("quarterly").await.len(), 3);
        rig.undo(&changed.change_id.unwrap()).await.unwrap();
        assert_eq!(rig.state().await, before);
    }
}

#[tokio::test]
async fn an_export_imports_whole_and_once() {
    let (from, to) = (Rig::in_memory(), Rig::stored());
    let metadata = serde_json::from_str(r#"{"n": 0.1, "deep": [null]}"#).unwrap();
    let old = from
        .remember(Note { metadata, key: Some("k".into()), expires_in: Some("1d".into()), ..Note::new("a\nb") })
        .await
        .unwrap();
    from.remember(Note { supersedes: Some(old.id), ..Note::new("c") }).await.unwrap();
    from.add_triple(Fact { subject: "s".into(), predicate: "p".into(), object: "o".into(), ..Fact::default() })
        .await
        .unwrap();
    from.add_baseline(Some("n"), "q", "e").await.unwrap();
    let lines: String =
        from.state().await.iter().map(|item| serde_json::to_string(item).unwrap() + "\r\n\r\n").collect();
    for expected in [4, 0] {
        to.pass(5);
        let items = to.read_items(format!("\u{feff}{lines}").as_bytes(), "t", None).unwrap();
        assert_eq!(to.import(items, false).await.unwrap().1, expected);
        assert_eq!(to.state().await, from.state().await);
    }
    for (line, said) in
        [(r#"{"txt": "a"}"#, "did you mean `text`"), ("{", "t:2"), (r#"{"text": "a", "id": "a b"}"#, "not an id")]
    {
        let error = to
            .read_items(format!("{{\"text\": \"fine\", \"importance\": 7.0}}\n{line}").as_bytes(), "t", None)
            .unwrap_err();
        assert!(error.to_string().contains(said), "{error}");
    }
}

#[tokio::test]
async fn triples_are_found_by_any_part() {
    let rig = Rig::stored();
    for (subject, predicate, object) in
        [("Ada", "likes", "tea"), ("Bob", "likes", "Ada"), ("ada", "LIKES", "Tea"), ("Ada", "knows", "Bob")]
    {
        let [subject, predicate, object] = [subject, predicate, object].map(String::from);
        rig.add_triple(Fact { subject, predicate, object, ..Fact::default() }).await.unwrap();
    }
    for (parts, count) in [
        ([Some("ADA"), None, None], 2),
        ([None, Some("likes"), None], 2),
        ([None, None, Some("ada")], 1),
        ([Some("ada"), Some("knows"), Some("tea")], 0),
        ([None; 3], 3),
    ] {
        let [subject, predicate, object] = parts.map(|part| part.map(String::from));
        assert_eq!(
            rig.triples(&Pattern { subject, predicate, object, ..Pattern::default() }).await.unwrap().len(),
            count,
            "{parts:?}"
        );
    }
}
