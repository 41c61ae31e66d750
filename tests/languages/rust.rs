use super::from_nothing_to_a_call;

#[test]
fn the_template_works() {
    from_nothing_to_a_call("rust");
}
