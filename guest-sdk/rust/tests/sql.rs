use toolcell_sdk::serde_json::json;
use toolcell_sdk::{sql, testing};

#[test]
fn a_statement_goes_to_the_host_with_its_parameters_apart() {
    testing::serve_sql(|operation, arguments| {
        assert_eq!(arguments, json!({"sql": "SELECT :a", "connection": "shop", "params": {"a": 1}}));
        Ok(json!({"columns": [{"name": "id", "type": null}], "rows": [[1, operation]], "row_count": 1}))
    });
    let statement = sql::statement("SELECT :a").on("shop").params(json!({"a": 1}));
    assert_eq!(statement.query().unwrap().parse::<(i64, String)>().unwrap(), [(1, "query".into())]);
    assert_eq!(statement.execute().unwrap().rows[0][1], "execute");
}
