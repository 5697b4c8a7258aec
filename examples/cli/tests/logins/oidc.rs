//! OAUTHBEARER with client credentials.

use batchling_kafka::wait_for;
use batchling_std::{Cause, SaslFailure};

use crate::token_server::TokenServer;
use crate::{KAFKA, SECRET, all_deliver, produce, property_file, refused};

const ACCOUNT: &str = "gateway:Hunter2 +/~";
const COMMON: &str = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nssl.ca.location=ca.pem";
const MODULE: &str = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";

fn for_librdkafka(server: &TokenServer) -> String {
    format!(
        "{COMMON}
        sasl.oauthbearer.method=oidc
        sasl.oauthbearer.token.endpoint.url={}
        sasl.oauthbearer.client.id=gateway
        sasl.oauthbearer.client.secret=Hunter2 +/~
        sasl.oauthbearer.scope=kafka
        sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1
        https.ca.location=self.pem",
        server.url
    )
}

#[test]
fn the_files_of_java_librdkafka_and_strimzi_log_in() {
    let server = TokenServer::start(ACCOUNT, 600);
    let url = &server.url;
    let older_java = format!(
        r#"{COMMON}
        sasl.oauthbearer.token.endpoint.url={url}
        sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
        {MODULE} \
            clientId="gateway" clientSecret="Hunter2 +/~" scope="kafka" extension_logicalCluster="lkc-1" \
            ssl.truststore.location="self.pem" ssl.truststore.type="PEM";"#
    );
    let newer_java = format!(
        r#"{COMMON}
        sasl.oauthbearer.token.endpoint.url={url}
        sasl.oauthbearer.jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever
        sasl.oauthbearer.client.credentials.client.id=gateway
        sasl.oauthbearer.client.credentials.client.secret=Hunter2 +/~
        sasl.oauthbearer.scope=kafka
        {MODULE} ssl.truststore.location="self.pem";"#
    );
    let strimzi = format!(
        r#"{COMMON}
        sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler
        {MODULE} oauth.token.endpoint.uri="{url}" oauth.client.id="gateway" \
            oauth.client.secret="Hunter2 +/~" oauth.scope="kafka" oauth.ssl.truststore.location="self.pem";"#
    );
    all_deliver([for_librdkafka(&server), older_java, newer_java, strimzi].map(|lines| ("OIDC", lines)));
    assert_eq!(server.requests(), vec![(ACCOUNT.into(), "grant_type=client_credentials&scope=kafka".into()); 4]);
}

#[test]
fn the_secret_is_url_encoded_on_request() {
    let server = TokenServer::start("gateway:Hunter2+%2B%2F%7E", 600);
    all_deliver([("OIDC", for_librdkafka(&server) + "\nsasl.oauthbearer.header.urlencode=true")]);
}

#[test]
fn a_new_token_is_fetched_when_the_old_one_ends() {
    let (server, topic) = (TokenServer::start(ACCOUNT, 4), KAFKA.new_topic(1, &[]));
    let file = property_file("OIDC", &for_librdkafka(&server));
    let (mut running, mut sent) = (produce(&file, &topic).start(), 1);
    wait_for("a third token", || {
        running.write("1\n");
        sent += 1;
        (server.requests().len() >= 3).then_some(())
    });
    running.finish().succeeds();
    assert_eq!(KAFKA.end_offsets(&topic), [sent]);
}

#[test]
fn each_failure_is_named_without_the_secret() {
    let server = TokenServer::start(ACCOUNT, 600);
    let with = |line: &str| format!("{}\n{line}", for_librdkafka(&server));
    // A token endpoint's failure counts as an outage, so the command waits on.
    let waits = |line, message| {
        let file = property_file("OIDC", &with(line));
        let running = produce(&file, "refused").start();
        running.wait_to_say(message);
        running.signal(nix::sys::signal::Signal::SIGKILL);
        running.wait().never_saying(SECRET);
    };
    waits("https.ca.location=namesake-self.pem", "invalid peer certificate");
    assert_eq!(server.requests(), []);
    waits("sasl.oauthbearer.client.secret=Hunter2-wrong", "answered 401 Unauthorized (invalid_client)");
    let refusal = Cause::Sasl(SaslFailure::TokenRefused).to_string();
    refused("OIDC", &with("sasl.oauthbearer.scope=other")).exits(1).saying(&refusal);
}
