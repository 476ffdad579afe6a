//! `PUT` and `DELETE /v1/pause/{topology}`: a replay asks a daemon to read no input for a moment, and to go on.

use super::{refusal::Refusal, remote::Remote};
use crate::{
    base::{Result, blocking},
    engine::Monitor,
    plan::Plan,
    replay::Daemons,
};
use async_trait::async_trait;
use axum::http::{Method, StatusCode};
use std::{sync::Arc, time::Duration};

/// A pause ends by itself after this time, so that an asker who dies holds up nothing.
const LENGTH: Duration = Duration::from_secs(3);

/// `topology` is the name that the asker expects, since an address may since have gone to another job.
pub(super) fn answer(
    method: &Method,
    topology: &str,
    plan: &Plan,
    monitors: &[Arc<Monitor>],
) -> Result<StatusCode, Refusal> {
    if topology != plan.name {
        return Err(Refusal::not_found(format!("this daemon runs `{}`", plan.name)));
    }
    for monitor in monitors {
        monitor.hold(if method == Method::PUT { LENGTH } else { Duration::ZERO });
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Asks the daemons of one topology.
pub(super) struct Pauser {
    pub remote: Remote,
    pub topology: String,
}

impl Pauser {
    async fn ask(&self, method: Method, address: &str) -> Result<()> {
        let remote = self.remote.clone();
        let address = address.to_owned();
        let path = format!("/v1/pause/{}", self.topology);
        blocking(move || Ok(remote.request(method, &address, &path, &[]).map(drop)?)).await
    }
}

#[async_trait]
impl Daemons for Pauser {
    async fn pause(&self, address: &str) -> Result<()> {
        self.ask(Method::PUT, address).await
    }

    async fn resume(&self, address: &str) -> Result<()> {
        self.ask(Method::DELETE, address).await
    }
}
