use std::collections::BTreeMap;

use super::*;

/// One random change. Some are refused, as for a forgotten id, and then change nothing.
async fn change(rig: &Rig, random: &mut fastrand::Rng, times: &[i64]) {
    let state = rig.state().await;
    let id = random.choice(&state).map_or("none".into(), |item| item.id().to_owned());
    let word = |random: &mut fastrand::Rng| ["tea", "coffee", "milk", "Tea"][random.usize(..4)].to_owned();
    let namespace = Some(["a", "b"][random.usize(..2)].to_owned());
    let note = Note { namespace: namespace.clone(), tags: vec![word(random)], ..Note::new(word(random)) };
    let earlier = rig.point_at(random.choice(times).copied().unwrap_or(0)).await.unwrap();
    let result = match random.u8(..12) {
        0..3 => rig.remember(note).await.map(drop),
        3..5 => rig.remember(Note { key: Some(word(random)), ..note }).await.map(drop),
        5 => rig
            .remember(Note { supersedes: Some(id), key: random.bool().then(|| word(random)), ..note })
            .await
            .map(drop),
        6 => rig.forget(&id).await.map(drop),
        7 => {
            let [subject, predicate, object] = [word(random), "is".into(), word(random)];
            rig.add_triple(Fact {
                subject,
                predicate,
                object,
                namespace,
                confidence: Some(random.f64()),
                ..Fact::default()
            })
            .await
            .map(drop)
        }
        8 => rig.consolidate(Some("*"), 0.9, false).await.map(drop),
        9 => match random.choice(rig.timeline(&Timeline::default()).await.unwrap()) {
            Some(version) => rig.undo(&version.change).await.map(drop),
            None => Ok(()),
        },
        _ => rig.rollback(earlier, false).await.map(drop),
    };
    assert!(
        result.as_ref().err().is_none_or(|error| matches!(error.code, Code::NotFound | Code::Conflict)),
        "{result:?}"
    );
}

#[tokio::test]
async fn rolling_back_to_any_time_gives_the_state_at_that_time() {
    for seed in 0..6 {
        let (rig, mut random) =
            (if seed < 2 { Rig::stored() } else { Rig::in_memory() }, fastrand::Rng::with_seed(seed));
        let everything = Query { namespace: Some("*".into()), limit: Some(1000), ..Query::new("tea milk") };
        let look = async |as_of| {
            let query = Query { as_of, ..everything.clone() };
            let pattern = Pattern { namespace: Some("*".into()), as_of, ..Pattern::default() };
            (rig.list(&query).await.unwrap(), rig.recall(&query).await.unwrap(), rig.triples(&pattern).await.unwrap())
        };
        let mut past = BTreeMap::from([(rig.pass(0), (vec![], look(None).await))]);
        for _ in 0..50 {
            let time = rig.pass(random.i64(1..5));
            change(&rig, &mut random, &Vec::from_iter(past.keys().copied())).await;
            let state = rig.state().await;
            let slots: Vec<_> = state.iter().filter_map(Item::slot).collect();
            assert_eq!(slots.len(), std::collections::HashSet::<_>::from_iter(&slots).len(), "a key is held twice");
            past.insert(time, (state, look(None).await));
        }
        let mut past = Vec::from_iter(past);
        random.shuffle(&mut past);
        for (time, (state, seen)) in past {
            rig.pass(1);
            assert_eq!(look(Some(time)).await, seen, "seed {seed}");
            let (before, point) = (rig.state().await, rig.point_at(time).await.unwrap());
            let planned = rig.rollback(point, true).await.unwrap();
            assert_eq!(rig.state().await, before);
            let done = rig.rollback(point, false).await.unwrap();
            assert_eq!((&rig.state().await, &done.changes), (&state, &planned.changes), "seed {seed}");
            assert_eq!(rig.diff(point, None).await.unwrap(), []);
            if let Some(id) = done.change_id.filter(|_| random.u8(..4) == 0) {
                rig.rollback(rig.point(&id).await.unwrap(), false).await.unwrap();
                assert_eq!(rig.state().await, before, "seed {seed}");
            }
        }
        assert!(rig.last().await.unwrap().unwrap().seq > 128, "the index's segments were not reached");
        if let Some((store, _)) = &rig.store {
            store.verify().await.unwrap();
        }
    }
}

#[tokio::test]
async fn an_undo_takes_back_one_run_and_never_a_later_change() {
    let rig = Rig::stored();
    let keyed = |text: &str| Note { key: Some("drink".into()), ..Note::new(text) };
    rig.remember(keyed("tea")).await.unwrap();
    let run = rig.memories.clone().in_run(Some("r".into()));
    run.remember(keyed("coffee")).await.unwrap();
    run.remember(Note::new("from the run")).await.unwrap();
    rig.add("from somebody else").await;
    rig.remember(keyed("milk")).await.unwrap();
    assert_eq!(rig.undo("r").await.unwrap_err().code, Code::Conflict);
    rig.undo(&rig.last().await.unwrap().unwrap().change).await.unwrap();
    assert!(rig.undo("r").await.unwrap().is_some());
    assert_eq!(rig.found("tea coffee milk run somebody").await.len(), 2);
    assert_eq!(rig.value(None, "drink").await.unwrap().unwrap().text, "tea");
    assert_eq!(rig.undo("r").await.unwrap(), None);
}

#[tokio::test]
async fn what_was_purged_comes_back_by_no_road() {
    for rig in [Rig::in_memory(), Rig::stored()] {
        let keyed = Note { key: Some("pin".into()), ..Note::new("the pin is 1234") };
        let id = rig.remember(keyed.clone()).await.unwrap().id;
        let [subject, predicate, object] = ["pin", "is", "1234"].map(String::from);
        rig.add_triple(Fact { subject, predicate, object, source: Some(id.clone()), ..Fact::default() }).await.unwrap();
        rig.add_baseline(None, "pin", "is 1234").await.unwrap();
        let (then, export) = (rig.pass(0), rig.state().await);
        let waiting = rig.memories.clone();
        let all = vec!["*".to_owned()];
        let session = Session::new(
            waiting,
            Grant { declared: all.clone(), granted: all, read_only: false, bounds: Default::default() },
            Default::default(),
        );
        session.request("remember", r#"{"key": "pin", "text": "the pin is still 1234"}"#).await.unwrap();

        rig.pass(1);
        assert_eq!(rig.purge(&id, false).await.unwrap().purged.len(), 3);
        assert_eq!(rig.rollback(rig.point_at(then).await.unwrap(), false).await.unwrap().purged.len(), 3);
        assert_eq!(rig.import(export, false).await.unwrap().1, 0);
        rig.write(&rig.turn().await.unwrap(), "late", session.drafts()).await.unwrap();
        assert_eq!(rig.recall(&Query { as_of: Some(then), ..Query::new("pin") }).await.unwrap(), []);
        assert!(rig.timeline(&Timeline::default()).await.unwrap().iter().all(|version| version.item.is_none()));
        assert_ne!(rig.remember(keyed).await.unwrap().id, id);
    }
}

#[tokio::test]
async fn two_calls_that_stage_one_new_key_leave_one_value() {
    let rig = Rig::stored();
    let grant = Grant {
        declared: vec!["*".into()],
        granted: vec!["default".into()],
        read_only: false,
        bounds: Default::default(),
    };
    let sessions = [(); 2].map(|()| Session::new(rig.memories.clone(), grant.clone(), Default::default()));
    for (session, text) in sessions.iter().zip(["first", "second"]) {
        session.request("remember", &format!(r#"{{"key": "k", "text": "{text}"}}"#)).await.unwrap();
        // A call sees what it has staged, and only that.
        for (operation, arguments) in [("get", r#"{"key": "k"}"#), ("recall", r#"{"query": "first second"}"#)] {
            let answer = session.request(operation, arguments).await.unwrap();
            assert!(answer.contains(text) && answer.matches("\"text\"").count() == 1, "{answer}");
        }
    }
    assert_eq!(rig.state().await, []);
    for session in sessions {
        rig.write(&rig.turn().await.unwrap(), "late", session.drafts()).await.unwrap();
    }
    assert_eq!(rig.found("first second").await, ["second"]);
}

#[tokio::test]
async fn a_call_is_held_to_its_grant_and_its_caps() {
    let rig = Rig::in_memory();
    let secret = rig.remember(Note { namespace: Some("other".into()), ..Note::new("hidden") }).await.unwrap().id;
    let (denials, names) =
        (toolcell_core::Denials::default(), |names: &[&str]| names.iter().map(|&it| it.into()).collect());
    let grant = Grant {
        declared: names(&["own", "other"]),
        granted: names(&["own", "third"]),
        read_only: false,
        bounds: Default::default(),
    };
    let session = Session::new(rig.memories.clone(), grant.clone(), denials.clone());
    let reader = Session::new(rig.memories.clone(), Grant { read_only: true, ..grant }, denials.clone());
    for (session, operation, arguments, code) in [
        (&session, "list", r#"{"namespace": "other"}"#.into(), Code::Denied),
        (&session, "list", r#"{"namespace": "third"}"#.into(), Code::Denied),
        (&session, "triples", r#"{"namespace": "*"}"#.into(), Code::Denied),
        (&reader, "remember", r#"{"text": "x"}"#.into(), Code::Denied),
        (&session, "list", r#"{"as_of": 1}"#.into(), Code::InvalidArguments),
        (&session, "purge", "{}".into(), Code::InvalidArguments),
        (&session, "forget", format!(r#"{{"id": "{secret}"}}"#), Code::NotFound),
        (&session, "remember", format!(r#"{{"text": "x", "supersedes": "{secret}"}}"#), Code::NotFound),
    ] {
        assert_eq!(session.request(operation, &arguments).await.unwrap_err().code, code, "{operation} {arguments}");
    }
    let lines: Vec<_> = denials.list().into_iter().map(|denial| denial.allow).collect();
    assert_eq!(lines, [Some(r#"memories = ["own", "third", "other"]"#.into()), None, None, None]);
    for _ in 0..crate::write::MAX_CHANGES {
        session.request("remember", r#"{"text": "x"}"#).await.unwrap();
    }
    assert_eq!(session.request("remember", r#"{"text": "x"}"#).await.unwrap_err().code, Code::Limit);
}
