use std::net::TcpListener;

use batchling_security::Authority;
use serde_json::json;

use super::*;

/// A topic that holds the number 1, in the schema that `server` then has.
fn site(server: &Server) -> Site {
    let site = Site::new();
    server.add(1, "t-value", "AVRO", json!("int"), &[]);
    append(&site, [Record::new(&framed(1, [2]))]);
    site
}

#[test]
fn https_and_logins_work_and_no_message_has_a_password() {
    let authority = Authority::new("registry");
    let server = Server::with_tls(&authority.issue());
    let site = site(&server);
    site.write("ca.pem", &authority.pem).write("other.pem", Authority::new("other").pem);
    server.require_login("me:hunter2/+,@");
    let read = |flags: &str| consume(&site, &format!("-vv -s avro {flags}")).run().never_saying("hunter");
    let (url, ca) = (&server.url, "-X schema.registry.ssl.ca.location=ca.pem");
    let with = |login: &str| url.replace("//", &format!("//{login}@"));

    let file = format!(
        "schema.registry.url={url}/\nbasic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=me:hunter2/+,@\n\
         schema.registry.ssl.truststore.location=ca.pem\nschema.registry.ssl.truststore.type=PEM"
    );
    site.write("client.properties", file);
    assert_eq!(read("-F client.properties").succeeds().stdout, "1\n");
    assert_eq!(read(&format!("{ca} -r {}", with("me:hunter2%2F+,@"))).succeeds().stdout, "1\n");

    read(&format!("{ca} -r {}", with("me:hunter3"))).exits(1).saying("offset 0: the schema registry answered 401");
    read(&format!("{ca} -r {}", with("me:hunter2/+"))).exits(2).saying("write / as %2F");
    read(&format!("{ca} -r {}", with("me:hunter2").replace("https", "ftp"))).exits(2).saying("must be an https://");
    read(&format!("{ca} -r {}", with("me:hunter2").replace("https", "http"))).exits(2).saying("has TLS settings");
    read("-F client.properties -X basic.auth.user.info=hunter2").exits(2).saying("expected USER:PASSWORD");
    read("-F client.properties -X schema.registry.ssl.ca.locatoin=x").exits(2).saying("unknown property");
    let asked = server.requests().len();
    read(&format!("-r {} -X schema.registry.ssl.ca.location=other.pem", with("me:hunter2")))
        .exits(1)
        .saying("certificate");
    assert_eq!(server.requests().len(), asked);

    server.require("Bearer hunter4");
    assert_eq!(read(&format!("{ca} -r {url} -X bearer.auth.token=hunter4")).succeeds().stdout, "1\n");
}

#[test]
fn a_registry_that_fails_costs_a_group_no_record() {
    let (server, elsewhere) = (Server::start(), Server::start());
    let site = site(&server);
    append(&site, [framed(2, [4]), framed(1, [6])].iter().map(Record::new));
    let read = |url: &str, more| consume(&site, &format!("-G g -s avro -r {url} {more}")).run();
    read(&format!("{}/wrong", server.url), "").exits(1).saying("404 Not Found; check its URL");
    server.reply("/page/schemas/ids/1", "200 OK", "<html>");
    read(&format!("{}/page", server.url), "").exits(1).saying("holds no schema");
    server.reply("/moved/schemas/ids/1", &format!("302 Found\r\nLocation: {}/schemas/ids/1", elsewhere.url), "");
    read(&format!("{}/moved", server.url), "").exits(1).saying("302 Found");
    assert!(elsewhere.requests().is_empty());
    assert_eq!(site.cluster.committed("g", "t", 0).unwrap_or(0), 0);

    server.reply("/schemas/ids/2", "403 Forbidden", "").reply("/schemas/ids/2", "503 Service Unavailable", "");
    server.add(2, "other", "AVRO", json!("long"), &[]);
    assert_eq!(read(&server.url, "").exits(1).saying("offset 1: the schema registry answered 403").stdout, "1\n");
    assert!(read(&server.url, "").succeeds().stdout.ends_with("2\n3\n"));
}

#[test]
fn the_next_url_is_tried_and_a_silent_registry_is_given_up() {
    let (server, failing) = (Server::start(), Server::start());
    let site = site(&server);
    failing.reply("/schemas/ids/1", "500 Internal Server Error", "");
    assert_eq!(
        consume(&site, &format!("--timeout 1e30 -s avro -r {},{}", failing.url, server.url)).run().succeeds().stdout,
        "1\n"
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("-s avro --timeout 0.2 -r {}", silent.local_addr().unwrap());
    site.produce(&flags).input("1").run().exits(1).saying("the request to the schema registry failed: timeout");
    assert_eq!(values(&site).len(), 1);
}

#[test]
fn a_schema_past_the_limits_is_refused() {
    let (site, server) = (Site::new(), Server::start());
    for id in 0..300 {
        server.add(id, &format!("s{id}"), "AVRO", json!("int"), &[&format!("s{}", id + 1)]);
    }
    server.reply("/schemas/ids/300", "200 OK", &" ".repeat(9 << 20));
    for id in [0, 300] {
        site.produce(&format!("-s avro:{id} -r {}", server.url))
            .run()
            .exits(2)
            .saying("over the limit of 8 MiB or 256");
    }
}

#[test]
fn flags_that_cannot_work_send_nothing() {
    let (site, server) = (Site::new(), Server::start());
    server.add(1, "t-value", "AVRO", json!("int"), &[]);
    let send = |flags: &str| site.produce(&flags.replace("URL", &server.url)).input("1:1").run().exits(2);
    send("-s avro").saying("need -r URL");
    send("-r URL").saying("-r needs -s");
    send("-s json -r URL").saying("schema 1 is AVRO, but -s says json");
    send("-s avro -K : -r URL").saying(r#"cannot encode keys: the schema registry has no subject "t-key""#);
    consume(&site, &format!("-s avro:1 -r {}", server.url)).run().exits(2).saying("names its own schema");
    assert!(site.values().is_empty());
}
