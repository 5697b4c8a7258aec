//! ApiVersions.

use super::{Answer, Call, offered};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, ApiVersionsRequest, ApiVersionsResponse,
        api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey},
    },
};

const WITH_FEATURES: i16 = 3;

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    call.decode::<ApiVersionsRequest>()?;
    let mut response = response(call).with_error_code(call.injected_code());
    if call.request.version >= WITH_FEATURES {
        response = add_features(response, call.state.transactions.level);
    }
    call.encode(&response).map(Answer::Reply)
}

/// Kafka answers a version that is too new in the oldest layout. A capped service just hangs up.
pub(super) fn refuse(call: &mut Call) -> Result<Answer> {
    let caps = &call.state.settings.max_versions;
    if caps.contains_key(&(ApiKey::ApiVersions as i16)) {
        return Ok(Answer::Close);
    }
    let response = response(call).with_error_code(ResponseError::UnsupportedVersion.code());
    call.encode_as(&response, 0).map(Answer::Reply)
}

fn response(call: &Call) -> ApiVersionsResponse {
    let apis = offered(call.state).map(|(api, versions, _)| {
        // Kafka 4 advertises Produce from 0, though it refuses anything below 3.
        let is_produce = api == ApiKey::Produce;
        ApiVersion::default()
            .with_api_key(api as i16)
            .with_min_version(if is_produce { 0 } else { *versions.start() })
            .with_max_version(*versions.end())
    });
    ApiVersionsResponse::default().with_api_keys(apis.collect())
}

/// The brokers support level 2 of `transaction.version`, whatever `level` the cluster has. Kafka leaves out a level of 0.
fn add_features(response: ApiVersionsResponse, level: i16) -> ApiVersionsResponse {
    let supported = SupportedFeatureKey::default().with_name("transaction.version".into()).with_max_version(2);
    let levels = [("metadata.version", 27), ("transaction.version", level)].into_iter().filter(|&(_, level)| level > 0);
    let finalized = levels.map(|(name, level)| {
        FinalizedFeatureKey::default()
            .with_name(name.into())
            .with_min_version_level(level)
            .with_max_version_level(level)
    });
    response
        .with_supported_features(vec![supported])
        .with_finalized_features_epoch(1)
        .with_finalized_features(finalized.collect())
}
