//! Files in the shapes that providers hand out, against a cluster with TLS and SASL.

use batchling_security::{Authority, Flaw, Identity, Secured};
use batchling_testkit::Cluster;

use crate::harness::{Ended, Site};

struct Provider {
    site: Site,
    ca: Authority,
    client: Identity,
}

impl Provider {
    fn new(flaw: Option<Flaw>, wants_certificate: bool) -> Self {
        let (ca, cluster) = (Authority::new("root"), Cluster::new(1).with_topic("t", 1));
        let (broker, client) = (flaw.map_or_else(|| ca.issue(), |flaw| ca.issue_with(flaw)), ca.issue());
        let listener =
            Secured::new(&cluster, &rustls::version::TLS13, &broker, wants_certificate.then_some(&ca)).listen();
        let site = Site::behind(listener, cluster);
        site.write("ca.pem", &ca.pem).write("service.cert", &client.chain).write("service.key", &client.key);
        site.write("keystore.pem", format!("{}{}", client.key, client.chain));
        Self { site, ca, client }
    }

    fn with_user(mechanism: &str, user: &str, password: &str) -> Self {
        let provider = Self::new(None, false);
        provider.site.cluster.require_sasl(&[mechanism]);
        provider.site.cluster.set_password(user, password);
        provider
    }

    /// Sends one record, on a system that trusts the provider's CA if it is `public`.
    fn send(&self, public: bool, file: &str) -> Ended {
        self.site.write("client.properties", file.replace("BROKERS", &self.site.listener.bootstrap()));
        self.site.write("system.pem", if public { self.ca.pem.clone() } else { Authority::new("other").pem });
        let mut call = self.site.batchling("produce -vv -F client.properties -t t").input("1\n");
        call.command.env("SSL_CERT_FILE", "system.pem").env_remove("SSL_CERT_DIR");
        call.run()
    }

    #[track_caller]
    fn takes(&self, public: bool, file: &str) -> Ended {
        let before = self.site.values().len();
        let ended = self.send(public, file).succeeds();
        assert_eq!(self.site.values().len(), before + 1);
        ended
    }
}

#[test]
fn confluent_cloud_for_java_and_for_librdkafka() {
    let provider = Provider::with_user("PLAIN", "KEY", "se/cr+et==");
    let java = "\
# Connection
bootstrap.servers=BROKERS
security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='KEY' password='se/cr+et==';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
client.id=ccloud-java-client

schema.registry.url=https://registry.test
basic.auth.credentials.source=USER_INFO
basic.auth.user.info=KEY:se/cr+et==
";
    let librdkafka = "\
bootstrap.servers=SASL_SSL://BROKERS
security.protocol=SASL_SSL
sasl.mechanisms=PLAIN
sasl.username=KEY
sasl.password=se/cr+et==
session.timeout.ms=45000
";
    provider.takes(true, java).never_saying("se/cr+et");
    provider.takes(true, librdkafka).never_saying("se/cr+et");
    provider.send(true, &librdkafka.replace("se/cr", "wr/ng")).exits(1).saying("1 undelivered").never_saying("wr/ng");
    provider.send(false, java).exits(1).saying("certificate");
}

#[test]
fn event_hubs() {
    let secret = "Endpoint=sb://hub.test/;SharedAccessKeyName=Root;SharedAccessKey=a+b/c=";
    let file = format!(
        "bootstrap.servers=BROKERS\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nmetadata.max.age.ms=180000\n\
         connections.max.idle.ms=180000\nrequest.timeout.ms=60000\nsasl.jaas.config=org.apache.kafka.common.security.\
         plain.PlainLoginModule required username=\"$ConnectionString\" password=\"{secret}\";\n"
    );
    Provider::with_user("PLAIN", "$ConnectionString", secret).takes(true, &file);
}

#[test]
fn msk_with_scram() {
    let file = r#"
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="alice" \
    password="alice-secret";
bootstrap.servers=BROKERS
"#;
    Provider::with_user("SCRAM-SHA-512", "alice", "alice-secret").takes(true, file);
}

#[test]
fn redpanda_with_a_pem_trust_store() {
    let file = r#"
bootstrap.servers=BROKERS
security.protocol=sasl_ssl
sasl.mechanism=SCRAM-SHA-256
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="u" password="p";
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
ssl.enabled.protocols=TLSv1.2,TLSv1.3
"#;
    Provider::with_user("SCRAM-SHA-256", "u", "p").takes(false, file);
}

#[test]
fn aiven_with_a_client_certificate_in_files_or_inline() {
    let provider = Provider::new(None, true);
    std::fs::create_dir(provider.site.folder.path().join("cas")).unwrap();
    provider.site.write("cas/root.crt", &provider.ca.pem).write("cas/other.pem", Authority::new("other").pem);
    let pems = [&provider.ca.pem, &provider.client.chain, &provider.client.key];
    let [ca, chain, key] = pems.map(|pem| pem.trim().replace('\n', " \\\n  "));
    let java =
        format!("ssl.truststore.certificates={ca}\nssl.keystore.certificate.chain={chain}\nssl.keystore.key={key}");
    let [ca, chain, key] = pems.map(|pem| pem.replace('\n', r"\n"));
    for stores in [
        "ssl.ca.location=ca.pem\nssl.certificate.location=service.cert\nssl.key.location=service.key",
        "ssl.protocol=TLS\nssl.truststore.location=ca.pem\nssl.keystore.type=PEM\nssl.keystore.location=keystore.pem",
        &java,
        &format!("ssl.ca.pem={ca}\nssl.certificate.pem={chain}\nssl.key.pem={key}"),
        &format!("ssl.ca.location=cas\nssl.certificate.location=service.cert\nssl.key.pem={key}"),
    ] {
        provider.takes(false, &format!("bootstrap.servers=BROKERS\nsecurity.protocol=SSL\n{stores}"));
    }
    let half = "bootstrap.servers=BROKERS\nsecurity.protocol=SSL\nssl.certificate.location=service.cert";
    provider.send(true, half).exits(2).saying("needs its key");
}

#[test]
fn the_name_is_checked_unless_the_file_says_otherwise() {
    let provider = Provider::new(Some(Flaw::WrongName), false);
    let file = |algorithm| format!("bootstrap.servers=BROKERS\nsecurity.protocol=SSL\n{algorithm}");
    provider.send(true, &file("")).exits(1).saying("certificate");
    provider.send(true, &file("ssl.endpoint.identification.algorithm=https")).exits(1).saying("certificate");
    provider.takes(true, &file("ssl.endpoint.identification.algorithm="));
    provider.takes(true, &file("ssl.endpoint.identification.algorithm=none"));
    provider.send(false, &file("ssl.endpoint.identification.algorithm=")).exits(1).saying("certificate");
}

#[test]
fn a_store_that_cannot_be_read_is_refused_with_its_line_and_the_cause() {
    let provider = Provider::new(None, false);
    provider.site.write("cacerts", b"\xfe\xed\xfe\xed\0\0\0\x02").write("client.p12", b"\x30\x82\x0a\x00");
    let send =
        |store| provider.send(true, &format!("bootstrap.servers=BROKERS\nsecurity.protocol=SSL\n{store}")).exits(2);
    send("ssl.truststore.location=./cacerts").saying("line 3").saying("./cacerts: the JKS store is damaged");
    send("ssl.keystore.location=client.p12").saying("client.p12: this is not a PKCS12 store");
    send("ssl.truststore.location=elsewhere.jks").saying("cannot read elsewhere.jks");
    send("ssl.ca.location=missing.pem").saying("cannot read missing.pem");
}
