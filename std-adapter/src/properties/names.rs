//! The names that the Java client 4.4 and librdkafka 2.16 know, sorted by what becomes of them here.

use super::PropertyError;
use super::entry::Entry;

/// Names that are read. `discard.refused`, `log.search.max.bytes` and `max.batch.size` are batchling's own.
const HONOURED: &str = "
    acks allow.auto.create.topics batch.size bootstrap.servers buffer.memory client.id compression.gzip.level
    compression.level compression.type compression.zstd.level connections.max.idle.ms delivery.timeout.ms
    enable.idempotence linger.ms max.block.ms max.in.flight.requests.per.connection max.request.size
    metadata.max.age.ms partitioner partitioner.ignore.keys reconnect.backoff.max.ms reconnect.backoff.ms
    request.timeout.ms retries retry.backoff.max.ms retry.backoff.ms socket.connection.setup.timeout.ms
    topic.metadata.propagation.max.ms transaction.timeout.ms transactional.id

    discard.refused log.search.max.bytes max.batch.size

    auto.commit.interval.ms auto.offset.reset enable.auto.commit enable.auto.offset.store fetch.max.wait.ms group.id
    isolation.level session.timeout.ms

    exclude.internal.topics group.protocol.type offset.store.method topic.blacklist

    client.rack fetch.max.bytes fetch.min.bytes max.partition.fetch.bytes

    group.instance.id group.protocol group.remote.assignor heartbeat.interval.ms max.poll.interval.ms
    partition.assignment.strategy

    enable.ssl.certificate.verification sasl.jaas.config sasl.mechanism sasl.password sasl.username security.protocol
    ssl.certificate.location ssl.enabled.protocols ssl.endpoint.identification.algorithm ssl.key.location
    ssl.key.password ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.location ssl.keystore.password
    ssl.truststore.certificates ssl.truststore.location ssl.truststore.password

    https.ca.location https.ca.pem sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.extensions
    sasl.oauthbearer.grant.type sasl.oauthbearer.header.urlencode sasl.oauthbearer.jwt.retriever.class
    sasl.oauthbearer.method sasl.oauthbearer.scope sasl.oauthbearer.token.endpoint.url

    basic.auth.credentials.source basic.auth.user.info bearer.auth.credentials.source bearer.auth.token
    schema.registry.url";

/// Aliases of the names that are read.
const ALIASES: &[(&str, &str)] = &[
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("fetch.wait.max.ms", "fetch.max.wait.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("message.max.bytes", "max.request.size"),
    ("message.send.max.retries", "retries"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("partitioner.class", "partitioner"),
    (POOL_IN_KIB, "buffer.memory"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("schema.registry.basic.auth.credentials.source", "basic.auth.credentials.source"),
    ("schema.registry.basic.auth.user.info", "basic.auth.user.info"),
    ("schema.registry.bearer.auth.credentials.source", "bearer.auth.credentials.source"),
    ("schema.registry.bearer.auth.token", "bearer.auth.token"),
    ("socket.timeout.ms", "request.timeout.ms"),
    ("ssl.ca.location", "ssl.truststore.location"),
    ("ssl.ca.pem", "ssl.truststore.certificates"),
    ("ssl.certificate.pem", "ssl.keystore.certificate.chain"),
    ("ssl.key.pem", "ssl.keystore.key"),
    ("topic.metadata.refresh.interval.ms", "metadata.max.age.ms"),
];

/// The one alias with another unit.
pub(super) const POOL_IN_KIB: &str = "queue.buffering.max.kbytes";

/// Names that ask for a protection or a guarantee that is not on offer. They are errors unless empty or false.
const REFUSED: &[(&str, &str)] = &[
    ("transaction.two.phase.commit.enable", "two-phase commit is not supported"),
    ("enable.gapless.guarantee", "it is not supported: a record that fails does not stop later ones"),
    ("config.providers", "values cannot come from providers; give them directly"),
    (
        "interceptor.classes plugin.library.paths sasl.client.callback.handler.class sasl.login.callback.handler.class
        sasl.login.class security.providers ssl.engine.factory.class ssl.engine.id ssl.engine.location ssl.provider
        ssl.providers",
        "Java classes and plugins cannot be loaded",
    ),
    (
        "ssl.cipher.suites ssl.curves.list ssl.sigalgs.list ssl.crl.location ssl.ca.certificate.stores",
        "it is not supported as a property; remove it, or make a Tls from a rustls ClientConfig",
    ),
];

/// Names that concern a consumer's tuning, another client's workings, a serializer, or a client of long ago.
const UNUSED: &str = "
    check.crcs consume.callback.max.messages coordinator.query.interval.ms default.api.timeout.ms
    enable.partition.eof fetch.error.backoff.ms fetch.queue.backoff.ms key.deserializer max.poll.records
    offset.store.path offset.store.sync.interval.ms queued.max.messages.kbytes queued.min.messages
    share.acknowledgement.mode share.acquire.mode value.deserializer

    auto.include.jmx.reporter bootstrap.controllers bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy
    client.dns.lookup compression.lz4.level enable.metrics.push key.serializer
    metadata.cluster.check.enable metadata.max.idle.ms metadata.recovery.rebootstrap.trigger.ms
    metadata.recovery.strategy metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms
    partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms partitioner.rack.aware
    receive.buffer.bytes send.buffer.bytes socket.connection.setup.timeout.max.ms
    value.serializer

    api.version.fallback.ms api.version.request api.version.request.timeout.ms batch.num.messages
    broker.address.family broker.address.ttl broker.version.fallback builtin.features client.software.name
    client.software.version debug delivery.report.only.error enable.random.seed internal.termination.signal
    log.connection.close log.queue log.thread.name log_level message.copy.max.bytes produce.offset.report
    queue.buffering.backpressure.threshold queue.buffering.max.messages queuing.strategy receive.message.max.bytes
    reconnect.backoff.jitter.ms socket.blocking.max.ms socket.keepalive.enable socket.max.fails socket.nagle.disable
    socket.receive.buffer.bytes socket.send.buffer.bytes statistics.interval.ms sticky.partitioning.linger.ms
    topic.metadata.refresh.fast.cnt topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse

    enable.sasl.oauthbearer.unsecure.jwt ssl.keymanager.algorithm ssl.keystore.type ssl.protocol
    ssl.secure.random.implementation ssl.trustmanager.algorithm ssl.truststore.type

    application.id auto.register.schemas avro.remove.java.properties avro.use.logical.type.converters
    context.name.strategy deserializer.encoding id.compatibility.strict json.fail.invalid.schema json.key.type
    json.value.type key.deserializer.encoding key.serializer.encoding key.subject.name.strategy
    latest.compatibility.strict max.schemas.per.subject normalize.schemas schema.reflection serializer.encoding
    specific.avro.reader specific.protobuf.key.type specific.protobuf.value.type use.latest.version use.schema.id
    value.deserializer.encoding value.serializer.encoding value.subject.name.strategy wrapper.for.nullables
    wrapper.for.raw.primitives

    block.on.buffer.full consumer.id consumer.timeout.ms dual.commit.enabled key.serializer.class
    metadata.fetch.timeout.ms num.consumer.fetchers offsets.storage producer.type queue.enqueue.timeout.ms
    queued.max.message.chunks rebalance.backoff.ms rebalance.max.retries refresh.leader.backoff.ms serializer.class
    timeout.ms topic topics";

/// Java's login handlers for client credentials, whose work batchling does itself.
const OIDC_HANDLERS: [&str; 2] = [".OAuthBearerLoginCallbackHandler", ".JaasClientOauthLoginCallbackHandler"];

/// Whole families of unused names. Four are a schema registry's, which providers put in the same file.
const UNUSED_FAMILIES: &str = "sasl.kerberos. sasl.login. sasl.oauthbearer. basic.auth. bearer.auth. schema.registry. confluent.monitoring. zookeeper.";

pub(super) fn known() -> impl Iterator<Item = &'static str> {
    let lists = [HONOURED, UNUSED].into_iter().chain(REFUSED.iter().map(|&(names, _)| names));
    lists.flat_map(str::split_whitespace).chain(ALIASES.iter().map(|&(alias, _)| alias))
}

/// The name that a property and all its aliases are stored under, if the property is known.
pub(super) fn resolve(spelt: &str) -> Option<String> {
    let exactly = |name: &str| {
        // A family does not hide a slip in one of its names that are read.
        let is_near = |known| strsim::damerau_levenshtein(name, known) <= 2;
        let in_family = UNUSED_FAMILIES
            .split(' ')
            .any(|family| name.starts_with(family) && !known().filter(|known| known.starts_with(family)).any(is_near));
        let name = ALIASES.iter().find(|&&(alias, _)| alias == name).map_or(name, |&(_, name)| name);
        (in_family || known().any(|known| known == name)).then(|| name.to_owned())
    };
    let name = spelt.to_ascii_lowercase();
    // kcat lets a topic's properties start like this.
    exactly(&name).or_else(|| exactly(name.strip_prefix("topic.")?))
}

/// The `ssl.` property that this one sets for the schema registry.
pub(super) fn of_registry_tls(name: &str) -> Option<&str> {
    name.strip_prefix("schema.registry.").filter(|name| name.starts_with("ssl."))
}

pub(super) fn check_support(name: &str, entry: &Entry) -> Result<(), PropertyError> {
    let lists = |names: &str| names.split_whitespace().any(|listed| listed == name);
    match REFUSED.iter().find(|(names, _)| lists(names)) {
        Some(_) if entry.value.is_empty() || name.contains("enable") && entry.flag() == Ok(false) => {}
        Some(_) if name.starts_with("sasl.login.") && OIDC_HANDLERS.iter().any(|it| entry.value.ends_with(it)) => {}
        Some((_, reason)) => return Err(entry.error(reason)),
        None if lists(HONOURED) || of_registry_tls(name).is_some() => {}
        None => log::info!(target: "batchling", "{name} has no effect"),
    }
    Ok(())
}
