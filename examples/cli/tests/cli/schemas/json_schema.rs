use serde_json::json;

use super::*;

#[test]
fn lines_are_checked_through_references_and_keep_their_digits() {
    let (site, server) = (Site::new(), Server::start());
    let schema = json!({"$id": "https://schemas.test/a/order.json", "properties": {"to": {"$ref": "../place.json"}}});
    server.add(1, "t-value", "JSON", schema, &["../place.json"]);
    let place = json!({"required": ["city"], "properties": {"city": {"$ref": "urn:name#/definitions/short"}}});
    server.add(2, "../place.json", "JSON", place, &["urn:name"]);
    server.add(3, "urn:name", "JSON", json!({"definitions": {"short": {"maxLength": 4}}}), &["../place.json"]);
    let (flags, good) = (format!("-s json -r {}", server.url), r#"{"to": {"city":"Oslo"}, "sum":1.10}"#);
    let input = format!("{{\"to\":{{}}}}\n{{\"to\":{{\"city\":\"Bergen\"}}}}\n{good}\nnull x");
    let ended = site.produce(&flags).input(input).run().exits(1).saying("line 4: value: it is not JSON");
    ended.saying(r#"line 1: value: /to: "city" is a required"#).saying("line 2: value: /to/city: it is longer than 4");
    assert_eq!(values(&site), [framed(1, good)]);

    append(&site, [framed(1, "{"), framed(1, "[\r\n 1\r\n]"), framed(1, "[".repeat(100_000))].iter().map(Record::new));
    let ended = consume(&site, &flags).run().exits(1).saying("offset 1: value: it is not JSON");
    assert_eq!(ended.stdout, format!("{good}\n[ 1]\n"));
}

#[test]
fn a_ref_reaches_no_url_and_no_file() {
    let (site, server, other) = (Site::new(), Server::start(), Server::start());
    other.reply("/any.json", "200 OK", "{}");
    let file = site.write("any.json", "{}").folder.path().join("any.json");
    let targets = [format!("{}/any.json", other.url), format!("file://{}", file.display()), "any.json".into()];
    let schemas = targets.iter().map(|target| json!({"$ref": target})).chain([json!({"$schema": targets[0]})]);
    for (id, schema) in (1..).zip(schemas) {
        server.add(id, "s", "JSON", schema, &[]);
        site.produce(&format!("-s json:{id} -r {}", server.url)).input("1").run().exits(2).saying("cannot be used");
    }
    assert!(other.requests().is_empty() && site.values().is_empty());
}

#[test]
fn a_schema_that_is_only_itself_does_not_end_the_command() {
    let (site, server) = (Site::new(), Server::start());
    server.add(1, "t-value", "JSON", json!({"allOf": [{"$ref": "#"}], "type": "integer"}), &[]);
    site.produce(&format!("-s json -r {}", server.url)).input("[]\n1").run().exits(1).saying("line 1");
    assert_eq!(values(&site), [framed(1, "1")]);
}
