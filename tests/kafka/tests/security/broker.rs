//! One broker, with a listener for each kind of security.

use batchling_kafka::{Cluster, Listener, Settings};
use batchling_security::{Authority, Flaw, Identity};

pub const TOPIC: &str = "numbers";
pub const USER: &str = "sensor-7";
pub const PASSWORD: &str = "correct-horse";
pub const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];

pub struct Broker {
    pub cluster: Cluster,
    pub ecdsa: Authority,
    pub rsa: Authority,
}

impl Broker {
    pub fn start() -> Self {
        let (ecdsa, rsa) = Self::authorities();
        let account = |mechanism| format!("{mechanism}=[name={USER},password={PASSWORD},iterations=4096]");
        let mut settings = Cluster::with_brokers(1)
            .format_arguments(&["--add-scram", &account("SCRAM-SHA-256"), "--add-scram", &account("SCRAM-SHA-512")])
            .property("connections.max.reauth.ms", "5000")
            .property("num.network.threads", "1")
            .listener(Listener::new("COUNTED", "SASL_PLAINTEXT").proxied())
            .listener(Listener::new("SCRAM", "SASL_PLAINTEXT"))
            .property("listener.name.old.ssl.enabled.protocols", "TLSv1.2")
            .property("listener.name.mutual.ssl.client.auth", "required")
            .property("listener.name.mutual.ssl.truststore.type", "PEM")
            .property("listener.name.mutual.ssl.truststore.certificates", &ecdsa.pem.replace('\n', "\\n"));
        settings = with_sasl(with_sasl(settings, "COUNTED", &MECHANISMS), "SCRAM", &["SCRAM-SHA-512"]);
        for name in ["OLD", "MUTUAL"] {
            settings = with_tls(settings.listener(Listener::new(name, "SSL")), name, &ecdsa.issue());
        }
        let sound = [("ECDSA", ecdsa.intermediate().issue()), ("RSA", rsa.intermediate().issue())];
        let flawed = Flaw::ALL.map(|flaw| (listener_with(flaw), ecdsa.issue_with(flaw)));
        for (name, identity) in sound.into_iter().chain(flawed) {
            settings = settings.listener(Listener::new(name, "SASL_SSL").proxied());
            settings = with_sasl(with_tls(settings, name, &identity), name, &MECHANISMS);
        }
        let cluster = settings.start();
        cluster.create_topic(TOPIC, 4, &[]);
        Self { cluster, ecdsa, rsa }
    }

    pub fn authorities() -> (Authority, Authority) {
        (Authority::new("ECDSA root"), Authority::rsa("RSA root"))
    }

    /// The sound SASL_SSL listeners, and their CAs.
    pub fn sound(&self) -> [(&'static str, &Authority); 2] {
        [("ECDSA", &self.ecdsa), ("RSA", &self.rsa)]
    }
}

pub fn listener_with(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::WrongCa => "WRONGCA",
        Flaw::WrongName => "WRONGNAME",
        Flaw::Expired => "EXPIRED",
        Flaw::SignedByLeaf => "LEAF",
    }
}

fn with_tls(settings: Settings, name: &str, identity: &Identity) -> Settings {
    let store = format!("listener.name.{}.ssl.keystore", name.to_lowercase());
    settings
        .property(&format!("{store}.type"), "PEM")
        .property(&format!("{store}.key"), &identity.key.replace('\n', "\\n"))
        .property(&format!("{store}.certificate.chain"), &identity.chain.replace('\n', "\\n"))
}

fn with_sasl(settings: Settings, name: &str, mechanisms: &[&str]) -> Settings {
    let listener = format!("listener.name.{}", name.to_lowercase());
    let settings = settings.property(&format!("{listener}.sasl.enabled.mechanisms"), &mechanisms.join(","));
    mechanisms.iter().fold(settings, |settings, &mechanism| {
        let module = match mechanism {
            "PLAIN" => format!(r#"plain.PlainLoginModule required user_{USER}="{PASSWORD}""#),
            // This module takes unsigned tokens, and checks their claims.
            "OAUTHBEARER" => r#"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b""#.into(),
            _ => "scram.ScramLoginModule required".into(),
        };
        let name = format!("{listener}.{}.sasl.jaas.config", mechanism.to_lowercase());
        settings.property(&name, &format!("org.apache.kafka.common.security.{module};"))
    })
}
