use super::*;

#[tokio::test]
async fn words_are_found_in_any_script_and_are_never_syntax() {
    let rig = Rig::in_memory();
    let texts = [
        "Le café de Zoë ferme tôt",
        "東京の天気は晴れです",
        "서울에서 회의가 있다",
        "Deployed the servers on Friday",
        "Die Straße ist naß",
        "Встреча в Москве",
        "to be or not to be",
    ];
    for text in texts {
        rig.add(text).await;
    }
    for (query, n) in [
        ("CAFE", 0),
        ("zoe\u{308}", 0),
        ("天気", 1),
        ("東京はどう", 1),
        ("서울", 2),
        ("who deploys a server?", 3),
        ("STRASSE", 4),
        ("москве", 5),
        ("to be", 6),
        ("\"friday* (NEAR -x: ^", 3),
        ("ＦＲＩＤＡＹ\0", 3),
    ] {
        assert_eq!(rig.found(query).await, [texts[n]], "{query}");
    }
    for query in ["*", "\"", "what is the weather"] {
        assert_eq!(rig.found(query).await, [""; 0], "{query}");
    }
}

#[tokio::test]
async fn rare_words_count_most_and_filters_narrow() {
    let rig = Rig::stored();
    rig.fill((0..600).map(|n| format!("the weekly report number {n}"))).await;
    let note = |text: &str, tag: &str, importance| Note {
        tags: vec![tag.into()],
        importance: Some(importance),
        ..Note::new(text)
    };
    rig.remember(note("budget report one", "Work", 9)).await.unwrap();
    rig.remember(note("budget report two", "home", 2)).await.unwrap();
    rig.remember(Note { namespace: Some("other".into()), ..Note::new("budget elsewhere") }).await.unwrap();
    rig.fill((0..70).map(|n| format!("the daily report number {n}"))).await;
    let texts =
        async |query: Query| Vec::from_iter(rig.recall(&query).await.unwrap().into_iter().map(|hit| hit.memory.text));
    let query = || Query::new("budget report");
    assert_eq!(texts(Query { limit: Some(2), ..query() }).await, ["budget report one", "budget report two"]);
    assert_eq!(texts(Query { threshold: Some(0.5), ..query() }).await.len(), 2);
    assert_eq!(texts(Query { tags: vec!["HOME".into(), "x".into()], ..query() }).await, ["budget report two"]);
    assert_eq!(texts(Query { min_importance: Some(6), ..query() }).await, ["budget report one"]);
    assert_eq!(texts(Query { namespace: Some("other".into()), ..query() }).await, ["budget elsewhere"]);
    assert_eq!(rig.found("weekly 17").await[0], "the weekly report number 17");
    assert_eq!(rig.list(&Query { limit: Some(1000), offset: 2, ..Query::default() }).await.unwrap().len(), 670);

    let stranger = Memories::new(rig.backend.clone(), Owner { project: "p".into(), caller: "eve".into() });
    assert_eq!(stranger.recall(&query()).await.unwrap(), []);
    assert_eq!(stranger.forget(rig.state().await[0].id()).await.unwrap_err().code, Code::NotFound);
}

#[tokio::test]
async fn what_has_expired_or_is_superseded_is_not_recalled() {
    let rig = Rig::in_memory();
    rig.remember(Note { expires_in: Some("1h".into()), key: Some("k".into()), ..Note::new("door code one") })
        .await
        .unwrap();
    let old = rig.add("door code two").await;
    rig.remember(Note { supersedes: Some(old), ..Note::new("door code three") }).await.unwrap();
    assert_eq!(rig.found("door").await.len(), 2);
    rig.pass(3_600_000);
    assert_eq!((rig.found("door").await, rig.value(None, "k").await.unwrap()), (vec!["door code three".into()], None));
    assert_eq!(rig.recall(&Query { superseded: true, ..Query::new("door") }).await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_sketches_find_the_nearest_among_more_than_are_compared() {
    let rig = Rig::in_memory().embedding_with(&Bag::named("a"));
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || String::from_iter((0..4).map(|_| random.lowercase()));
    let stems: Vec<[String; 4]> = (0..1300).map(|_| [word(), word(), word(), word()]).collect();
    rig.fill(stems.iter().map(|stems| stems.join("x ") + "x")).await;
    for stems in stems.iter().step_by(100) {
        // No word is shared, and only half of the meaning.
        assert_eq!(rig.found(&format!("{}q {}q", stems[0], stems[3])).await[0], stems.join("x ") + "x");
    }
}

#[tokio::test]
async fn another_model_embeds_again_and_a_failure_stores_nothing() {
    let (first, second) = (Bag::named("a"), Bag::named("b"));
    let rig = Rig::stored().embedding_with(&first);
    rig.add("giraffes browse").await;
    rig.forget(&rig.add("forgotten").await).await.unwrap();
    assert_eq!(rig.remember(Note::new("an outage")).await.unwrap_err().code, Code::Model);
    assert_eq!(rig.remember(Note::new("!!!")).await.unwrap_err().code, Code::Model, "a vector of zeros");
    assert_eq!(rig.recall(&Query::new("outage")).await.unwrap_err().code, Code::Model);
    assert_eq!(rig.state().await.len(), 1);

    let rig = rig.embedding_with(&second);
    for queries in 1..3 {
        assert_eq!(rig.found("girafa").await, ["giraffes browse"]);
        assert_eq!(second.count(), 1 + queries, "the memory is embedded once, and the forgotten one never");
    }
}

#[tokio::test]
async fn bad_input_is_refused_by_name() {
    let rig = Rig::in_memory();
    let deep = (0..40).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    for (note, said) in [
        (Note::new(" \n"), "empty"),
        (Note::new("x".repeat(40_000)), "32 KiB"),
        (Note { importance: Some(11), ..Note::new("x") }, "importance"),
        (Note { namespace: Some("*".into()), ..Note::new("x") }, "namespace"),
        (Note { expires_in: Some("soon".into()), ..Note::new("x") }, "length of time"),
        (Note { metadata: [("a".to_owned(), deep)].into_iter().collect(), ..Note::new("x") }, "deeper"),
    ] {
        let error = rig.remember(note).await.unwrap_err();
        assert!(error.message.contains(said), "{error}");
    }
    assert!(rig.recall(&Query { threshold: Some(f32::NAN), ..Query::new("x") }).await.is_err());
}
